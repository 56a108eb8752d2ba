/* fs/tree/cursor.h: one reading of a folder. Each page of names is fixed when the reader reaches
 * it, and pages follow in key order, so a name that nobody touches meanwhile comes exactly once.
 * Memory does not grow with the folder. Threads: the caller holds the tree's lock. */
#pragma once

#include "fs/tree/tree.h"

enum listed_kind { LISTED_FILE, LISTED_FOLDER, LISTED_LINK, LISTED_EITHER };

struct listed {
    uint32_t name_offset;
    enum listed_kind kind;
};

/* `{0}` is one at the start. */
struct cursor {
    bool started, ended;
    int64_t opened_us;
    char *after; /* where the next page starts; NULL: at the beginning */
    struct bookmark bookmark;
    uint64_t first; /* the position of items[0] */
    struct listed *items;
    size_t count;
    struct buf text;
    struct strings undecided; /* names already given that a later page may show to be folders */
};

/* Reads on until `position` is at hand or the folder has ended. */
int cursor_seek(struct tree *tree, struct node *folder, struct cursor *cursor, uint64_t position,
                struct ask *ask);
/* The name at that position, or NULL if it is not at hand. Valid until the cursor moves. */
const char *cursor_name(const struct cursor *cursor, uint64_t position, enum listed_kind *kind);
/* Frees what it holds, and puts it back at the start. */
void cursor_reset(struct cursor *cursor);
