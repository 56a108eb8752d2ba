/* fs/tree/ahead.h: lists folders ahead of a walk through the tree. Each step of a walk earns a few
 * listings, and more if it found its own listed ahead. So one `ls` lists nothing else, and a walk
 * that skips most folders wastes a small multiple of what it uses.
 * Threads: the caller holds the tree's lock. */
#pragma once

#include "fs/tree/names.h"

/* `{0}` is one that has seen no walk. */
struct ahead {
    struct buf previous; /* the prefix that was read last */
    int64_t previous_us;
    int64_t pace_us; /* about how long the walk spends on a folder once it has its listing */
    unsigned credit;
    bool backwards, guessed_right;
};

/* Someone starts to read this folder: lists the folders beside it. */
void ahead_enter(struct ahead *ahead, struct names *names, const char *prefix);
/* Its first page has come: lists some folders in it. */
void ahead_descend(struct ahead *ahead, struct names *names, const struct span *span);
void ahead_free(struct ahead *ahead);
