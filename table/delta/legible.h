/* table/delta/legible.h: the paths that can still be made out in a damaged file of a log.
 * Nothing is checked, and a text that only looks like a path is given too. Pure. */
#pragma once

#include "table/delta/action.h"

struct delta_finds {
    void (*take)(void *context, const char *uri);
    void *context;
};

/* Searches JSON as its bytes come. `rest` starts empty, and is the caller's to free. */
void delta_legible_json(struct buf *rest, const char *bytes, size_t length,
                        struct delta_finds finds);

/* Reads each column of paths alone, and passes over the damaged row groups. Fails if the footer is
 * damaged, a column cannot be decoded, or the input fails. */
int delta_legible_parquet(const struct parquet_input *input, struct delta_finds finds,
                          struct err *err);
