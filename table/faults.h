/* table/faults.h: what has gone wrong so far, for a reader that goes on past a fault. */
#pragma once

#include "table/format.h"

/* Starts zeroed but for `table`. */
struct faults {
    struct format_table *table;
    struct err worst; /* the first failure of the store, else the first fault in the metadata */
    unsigned lapses;  /* failures that took all their retries */
};

/* Whether the metadata is at fault, rather than the store. */
bool fault_is_refusal(const struct err *err);

/* Notes a fault, and in `unread` one that is no damage. */
void faults_note(struct faults *faults, const struct err *err);
/* False once the work was cancelled, or the store seems to be down. */
bool faults_allow_more(const struct faults *faults);
