#include "cache/adaptor.h"

enum {
    ASSUMED_STORE_US = 20000, /* until a request was timed; the first diverted one will be */
    NEVER_SLOW_US = 10000,    /* a busy processor delays a healthy disk's reads by this much */
    STALL_US = 500000,
    PAUSE_US = 10000000,
    TURNS = 8,
};

void adaptor_store_took(struct adaptor *adaptor, int64_t us) {
    adaptor->store_us = adaptor->store_us ? (adaptor->store_us * 7 + us) / 8 : us;
}

void adaptor_store_failed(struct adaptor *adaptor, int64_t now_us) {
    adaptor->resume_us = now_us + PAUSE_US;
}

/* Reads are counted and not averaged, so that a few stalls divert nothing. */
static unsigned diverted_turns(uint16_t slow) {
    unsigned count = (unsigned)__builtin_popcount(slow);
    bool recovered = (slow & 0xf) == 0;
    if (count < 8 || recovered)
        return 0;
    return count < 12 ? TURNS / 2 : TURNS - 1;
}

/* One stall makes every read that is under way slow, so the count must also hold for a while. */
void adaptor_disk_took(struct adaptor *adaptor, int64_t us, int64_t now_us) {
    int64_t store_us = adaptor->store_us ? adaptor->store_us : ASSUMED_STORE_US;
    bool slow = us > store_us && us > NEVER_SLOW_US;
    if (diverted_turns(adaptor->slow) == 0) {
        adaptor->slow_since_us = now_us;
        adaptor->lasting = false;
    }
    adaptor->slow = (uint16_t)(adaptor->slow << 1 | slow);
    adaptor->lasting |= slow && now_us - adaptor->slow_since_us >= STALL_US;
}

bool adaptor_diverts(struct adaptor *adaptor, int64_t now_us) {
    return adaptor->lasting && now_us >= adaptor->resume_us &&
           adaptor->turn++ % TURNS < diverted_turns(adaptor->slow);
}
