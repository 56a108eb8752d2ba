/* backend/retry/pacing.h: the retry layer's decisions. Pure, and not thread-safe. */
#pragma once

#include "backend/store.h"

/* How many requests may be in flight. */
struct slots {
    unsigned reserved; /* for STORE_WAITED alone */
    unsigned shared;   /* the rest */
    double window;     /* how many of the shared ones the store bears now */
    unsigned used[3];  /* by priority */
    int64_t narrowed_us;
};

struct slots slots_new(unsigned total);
bool slots_has_room(const struct slots *slots, enum store_priority priority);
void slots_note_success(struct slots *slots);
void slots_note_throttle(struct slots *slots, int64_t now_us);

/* The pause after that many failures in a row. Any `random` will do. */
int64_t backoff_us(unsigned failures, bool throttled, uint64_t random);

/* How long an attempt may be silent, after `stalls` earlier ones were given up for that. */
int64_t stall_limit_ms(enum store_op op, unsigned stalls, int64_t timeout_ms, int64_t left_ms);

/* When a second copy of a read is worth sending. `{0}` knows nothing yet. */
struct hedging {
    struct usual_wait {
        double mean_us, deviation_us;
    } usual[2];              /* of objects, and of listings */
    int64_t newest_start_us; /* of any read that was answered */
    double spent;            /* copies that did not win, less what answers have earned */
};

struct silent_read {
    enum store_op op;
    enum store_priority priority;
    int64_t since_us;
    unsigned others; /* requests in flight beside it */
};

bool hedging_applies(enum store_op op);
void hedging_note_answer(struct hedging *hedging, enum store_op op, int64_t started_us,
                         int64_t now_us, bool by_copy);
/* True also charges the copy. */
bool hedging_grant(struct hedging *hedging, struct silent_read read, int64_t now_us);
