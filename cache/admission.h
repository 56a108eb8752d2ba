/* cache/admission.h: whether data may evict other data to be cached. Pure. */
#pragma once

#include "cache/cache.h"

enum admission_right {
    ADMIT_NOWHERE,
    ADMIT_FREE_SPACE,
    ADMIT_UNDECIDED, /* free space for now: the query may still turn out to be a sweep */
    ADMIT_EVICTING,
};

/* What one block has shown of its worth. */
struct block_merit {
    bool admitted; /* it has won the right to evict */
    bool written, asked_again;
    bool hurried; /* its admission could not wait for the end of its query */
};

struct admission_facts {
    enum cache_populate populate;
    bool warmed, written, asked_again, in_table;
    bool unread;  /* fetched ahead, and not asked for yet */
    bool over;    /* the query has ended */
    bool hurried; /* it has not, but there is no room to wait for that */
    bool columns_unknown;
    unsigned columns, columns_read;       /* of a Parquet file; else 0 */
    unsigned partitions, partitions_read; /* of the table, by the present query */
};

struct admission {
    enum admission_right right;
    const char *reason;
};

/* The result is static. */
const struct admission *admission_judge(const struct admission_facts *facts);
/* The right in words. */
const char *admission_decision(const struct admission *admission);
