/* gc/discover/markers.h: tells the roots of tables from keys and listings. Any thread may call it.
 */
#pragma once

#include "gc/model/tables.h"
#include "gc/model/work.h"

/* A set of formats, by their place in the registry. */
typedef uint32_t format_set;

void markers_add_tables(struct known_tables *tables, const char *root, format_set set);

/* Adds the tables that the keys of a flat listing mark, if their roots are at or under `prefix`.
 * Call known_tables_sort() after the last page. */
void markers_scan_page(const struct listing *page, const char *prefix, struct known_tables *tables);
/* Adds the tables at or under the prefix, by one flat listing. */
int markers_walk(struct store *store, const char *prefix, struct work *work,
                 struct known_tables *tables, struct err *err);

struct folder_probe {
    format_set formats; /* of which it is a root */
    /* The folders inside it that may hold a table. Of a table, that leaves out its own. */
    struct strings folders;
    struct strings links; /* and special files, in a local folder that is no root */
    bool has_trash;       /* though it is no root */
    bool cut;             /* it has more folders than the requests reached */
    unsigned requests;
};

enum probe_depth {
    PROBE_FORMATS, /* it lists no more than it needs to tell them, and gives nothing else */
    PROBE_NEAR, /* it lists a few pages of a table's root, and a great many of any other folder */
    PROBE_ALL,
};

/* Looks at one folder. */
int markers_probe(struct store *store, const char *folder, enum probe_depth depth,
                  struct work *work, struct folder_probe *out, struct err *err);
void folder_probe_free(struct folder_probe *probe);
