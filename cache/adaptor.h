/* cache/adaptor.h: sends part of the disk's hits to the store while the disk is the slower of the
 * two. The rest keep measuring the disk, so the hits come back when it recovers. No I/O and no
 * lock; `{0}` is a new one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both sides are timed on reads of up to this many pieces. */
enum { ADAPTOR_PIECES = 4 };

struct adaptor {
    int64_t store_us; /* what a small read takes from the store; 0 before the first */
    uint16_t slow;    /* a bit for each of the last 16 disk reads: it took longer than that */
    int64_t slow_since_us;
    bool lasting; /* the disk was slow for longer than a stall takes */
    unsigned turn;
    int64_t resume_us; /* nothing is diverted before this time */
};

void adaptor_store_took(struct adaptor *adaptor, int64_t us);
void adaptor_disk_took(struct adaptor *adaptor, int64_t us, int64_t now_us);
/* A diverted read failed: a slow disk is better than a store that is down. */
void adaptor_store_failed(struct adaptor *adaptor, int64_t now_us);
/* Whether this hit should go to the store. */
bool adaptor_diverts(struct adaptor *adaptor, int64_t now_us);
