/* table/spans.h: which of a table's versions read a file, for a reader whose versions each
 * list everything. A version is given by its place among the known ones, oldest first, so that a
 * gap in the numbers does not split a span. `{0}` is the empty set. */
#pragma once

#include "table/format.h"

/* In order, and no two touch. */
struct spans {
    struct span {
        size_t first, last;
    } * items;
    size_t count;
};

void spans_add(struct spans *spans, size_t first, size_t last);
void spans_merge(struct spans *into, const struct spans *from);
/* Adds the places that both hold. */
void spans_add_common(struct spans *into, const struct spans *a, const struct spans *b);
void spans_free(struct spans *spans);

/* Reports `ref` once for each span. `numbers` gives each place's version. If the file is `current`,
 * its last span has no end. */
void spans_report(struct format_scan *scan, const struct spans *spans, const int64_t *numbers,
                  bool current, struct format_ref ref);
