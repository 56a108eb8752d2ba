/* fs/tree/ahead.h: lists folders ahead of a walk through the tree. Each step of a walk earns a few
 * listings, and more if it found its own listed ahead. So one `ls` lists nothing else, and a walk
 * that skips most folders wastes a small multiple of what it uses. A quick walk through many small
 * folders gets them from flat listings instead, one page at a time.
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
    unsigned unlisted; /* partitions in which names were looked up, one soon after the other */
    int64_t unlisted_us;
    uint64_t unlisted_hash; /* of the last one */
};

/* Someone starts to read this folder: lists the folders beside it. */
void ahead_enter(struct ahead *ahead, struct names *names, const char *prefix);
/* Its first page has come: lists some folders in it. */
void ahead_descend(struct ahead *ahead, struct names *names, const struct span *span);
/* A new name is being looked up in a folder that has no fresh listing. An engine does so in one
 * partition after another when it writes, or has its file names from a table's log. So this lists
 * the others flat. */
void ahead_note_unlisted(struct ahead *ahead, struct names *names, const char *prefix);
void ahead_free(struct ahead *ahead);
