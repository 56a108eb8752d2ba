/* gc/delete/guard.h: watches a table's tip while its files go, and mends what a commit that slipped
 * in has broken (safety rule 3). One thread uses it. */
#pragma once

#include "base/key_set.h"
#include "gc/delete/trash.h"

struct guard {
    struct deleter *deleter;
    const struct delete_job *job;
    const struct trash *trash;
    struct delete_result *result; /* gets notes, and the keys that are lost */

    /* Zero at first. */
    bool moved;           /* the table has had a commit since the plan */
    struct key_set named; /* by those commits */
    uint64_t *sent;       /* a hash of each key that a request named: a job can have millions */
    size_t sent_count;
};

/* The last step before an attempt: keeps the files that new commits name. Fails if the plan no
 * longer holds, or if a file that went earlier is needed and cannot be brought back. */
int guard_before(struct guard *guard, struct batch *batch, struct err *err);
/* The first step after one, with the same failures. */
int guard_after(struct guard *guard, struct batch *batch, struct err *err);
void guard_free(struct guard *guard);
