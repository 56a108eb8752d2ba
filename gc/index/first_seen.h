/* gc/index/first_seen.h: when each unreferenced file of a table was first seen to be so. */
#pragma once

#include "gc/index/record.h"

struct first_seen {
    uint64_t file; /* a hash of its key and ETag */
    int64_t first_ms;
    uint64_t by_reaper; /* 1 once a background pass has seen it */
};

struct first_seen_list {
    struct first_seen *items;
    size_t count;
};

/* A list that fails its checksum is dropped, since losing it only delays a deletion. */
void first_seen_load(struct record *record, struct first_seen_list *out);
/* Looks in a list that was loaded. If there is none, `first_ms` and `by_reaper` are 0. */
struct first_seen first_seen_find(const struct first_seen_list *seen_before,
                                  const struct object *object);
/* Sorts them, and replaces the record's. */
void first_seen_save(struct record *record, struct first_seen_list *seen_before);
