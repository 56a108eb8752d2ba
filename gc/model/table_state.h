/* gc/model/table_state.h: what this process remembers of each table between two surveys.
 * Any thread may call. Each value starts at FORMAT_UNSET. */
#pragma once

#include "gc/model/tables.h"

enum table_state_kind {
    STATE_CHECKED_US, /* when its record was last known to be current */
    /* The same, if it then referenced only relative paths under its root. */
    STATE_SELF_CONTAINED_US,
    STATE_OUTSIDE_SUM, /* of its references outside its root, at the last check */
    STATE_UNREAD,      /* an enum read_status, if its last read left out references ... */
    STATE_UNREAD_US,   /* ... and when that read began */
    STATE_SWEPT_US,    /* when a sweep of it last ended */
    STATE_EXPIRED_US,  /* when this process last committed an expiry to it */
    STATE_ANNOUNCED,   /* the version that the liveness hook has been told about */
    STATE_REVIEWED,    /* what was wanted when its trash last turned out to hold none of it */
    STATE_KINDS,
};

struct table_states *table_states_new(void);
void table_states_free(struct table_states *states);

int64_t table_state(struct table_states *states, const struct table_place *place,
                    enum table_state_kind kind);
void table_state_set(struct table_states *states, const struct table_place *place,
                     enum table_state_kind kind, int64_t value);
/* Notes that the table's record, with all its references, was current at `since_us` or later.
 * Returns whether those outside its root may differ from the last time. */
bool table_state_checked(struct table_states *states, const struct table_place *place,
                         int64_t outside_sum, bool self_contained, int64_t since_us);

/* The roots of the source's tables that are known to exist. */
void table_roots_set(struct table_states *states, const char *root, bool exists);
/* Whether one of them is or holds the key; if so, the length of the innermost one. */
bool table_roots_find(struct table_states *states, const char *key, size_t *root_length);
