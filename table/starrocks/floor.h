/* table/starrocks/floor.h: which versions can be a partition's floor, and from when. Pure.
 *
 * The floor is the oldest version that a query may still read. Only the coordinator knows which
 * version is visible: metadata is written before that, tablet by tablet, and a publish can stall.
 * But a version that every tablet has, with another such version after it, has been visible. */
#pragma once

#include "table/format.h"

struct lake_version {
    int64_t number;
    int64_t commit_ms, written_ms; /* the latest of any tablet; 0 if there is none */
    bool complete;                 /* every tablet has it */
    bool compacted;
    /* Out: the floor is this version or a later one once this time is before the grace period.
     * FORMAT_OPEN if that needs another write. */
    int64_t reached_ms;
};

/* `versions` are oldest first. `visible` is what the operator supplied, or FORMAT_UNSET. */
void lake_plan_floors(struct lake_version *versions, size_t count, int64_t visible);
