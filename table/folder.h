/* table/folder.h: one listing of a table's metadata folder, and a tip that is made from it. */
#pragma once

#include "table/format.h"

/* The files directly in it, in key order. */
struct folder {
    struct object *objects;
    size_t count;
};

/* `path` is relative to the root and ends in '/'. A link could hide metadata, so one refuses
 * `table` as UNREAD_WITHHELD; the other files are still given. `out` is the caller's to free, even
 * after a failure. */
int folder_list(const struct format_scan *scan, const char *path, struct format_table *table,
                struct folder *out, struct err *err);
/* Adds the files of a second folder, anywhere in the store. No tip can be made from the result. */
int folder_list_more(const struct format_scan *scan, const char *prefix, struct format_table *table,
                     struct folder *folder, struct err *err);
/* NULL if there is none. */
const struct object *folder_find(const struct folder *folder, const char *key);
/* Whether listing it again takes one request. */
bool folder_is_small(const struct folder *folder);
void folder_free(struct folder *folder);

/* A range of keys to watch. Its texts are relative to the root, and hold no white space. */
struct folder_watch {
    const char *prefix;
    const char *start_after;     /* optional */
    const struct object *anchor; /* optional: a file in the range that Tarn never deletes */
};

/* Adds a range of the folder to a tip. Each range costs a listing when the tip is checked. */
void folder_watch(struct buf *tip, const char *root, const struct folder *folder,
                  struct folder_watch range);
/* A tip_moved(): a range has a file that is new or changed, or has lost its anchor. */
int folder_tip_moved(struct store *store, enum store_priority priority, const char *root,
                     const char *tip, bool *moved, struct err *err);
