/* gc/plan/census.h: counts the unmanaged files of one table, or of none, by cause and by folder.
 * Keys come in order, so it holds only the folders above the last one. */
#pragma once

#include "gc/plan/survey.h"

struct census {
    const struct survey *survey;
    const struct survey_table *table; /* NULL outside any table */
    struct gc_unmanaged *out;
    struct gc_folder *open;
    size_t open_count;
};

/* `cause` is that of the file's verdict. */
void census_add(struct census *census, const struct object *object, enum cause cause);
/* Gives `out` the folders that are still open. */
void census_finish(struct census *census);
