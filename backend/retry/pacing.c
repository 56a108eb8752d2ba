#include "backend/retry/pacing.h"

#include "base/clock.h"

#include <math.h>
#include <sys/param.h>

#define MS_US INT64_C(1000)

enum { NARROWEST_WINDOW = 2, NARROW_EVERY_MS = 100 };

struct slots slots_new(unsigned total) {
    unsigned reserved = (total + 4) / 5, shared = total - reserved;
    return (struct slots){.reserved = reserved, .shared = shared, .window = shared};
}

bool slots_has_room(const struct slots *slots, enum store_priority priority) {
    unsigned window = (unsigned)slots->window;
    unsigned unwaited = slots->used[STORE_AHEAD] + slots->used[STORE_BACKGROUND];
    if (slots->used[STORE_WAITED] + unwaited >= window + slots->reserved)
        return false;
    if (priority == STORE_WAITED)
        return true;
    return unwaited < window &&
           (priority == STORE_AHEAD || slots->used[STORE_BACKGROUND] < (window + 1) / 2);
}

void slots_note_success(struct slots *slots) {
    slots->window = MIN(slots->window + 0.25, slots->shared);
}

/* Requests that were sent together are refused together, and count as one signal. */
void slots_note_throttle(struct slots *slots, int64_t now_us) {
    if (slots->narrowed_us && now_us - slots->narrowed_us < NARROW_EVERY_MS * MS_US)
        return;
    slots->narrowed_us = now_us;
    slots->window = MAX(slots->window / 2, MIN(NARROWEST_WINDOW, slots->shared));
}

int64_t backoff_us(unsigned failures, bool throttled, uint64_t random) {
    int64_t first_ms = throttled ? 60 : 25, longest_ms = 2 * SECOND_MS;
    int64_t ceiling_us = MIN(first_ms << MIN(failures - 1, 10), longest_ms) * MS_US;
    return ceiling_us / 4 + (int64_t)(random % (uint64_t)(ceiling_us * 3 / 4));
}

int64_t stall_limit_ms(enum store_op op, unsigned stalls, int64_t timeout_ms, int64_t left_ms) {
    int64_t first_ms;
    switch (op) {
    case STORE_GET:
    case STORE_HEAD:
        first_ms = 10 * SECOND_MS;
        break;
    case STORE_LIST:
    case STORE_LIST_VERSIONS:
        first_ms = 30 * SECOND_MS;
        break;
    case STORE_COPY:
    case STORE_UPLOAD_COPY_PART:
    case STORE_UPLOAD_COMPLETE:
    case STORE_DELETE:
        first_ms = timeout_ms / 2; /* the store works at these in silence */
        break;
    default:
        first_ms = MIN(30 * SECOND_MS, timeout_ms / 3);
    }
    return MAX(MIN(first_ms << MIN(stalls, 8), left_ms), SECOND_MS);
}

/* Copies that lose may be ten at once, and one for every twenty answers. */
enum { HEDGE_ALLOWANCE = 10, ANSWERS_PER_HEDGE = 20 };

bool hedging_applies(enum store_op op) {
    return op == STORE_GET || op == STORE_HEAD || op == STORE_LIST;
}

void hedging_note_answer(struct hedging *hedging, enum store_op op, int64_t started_us,
                         int64_t now_us, bool by_copy) {
    struct usual_wait *usual = &hedging->usual[op == STORE_LIST];
    double wait_us = (double)MAX(now_us - started_us, 1);
    if (usual->mean_us == 0)
        usual->mean_us = wait_us;
    usual->deviation_us += (fabs(wait_us - usual->mean_us) - usual->deviation_us) / 16;
    usual->mean_us += (wait_us - usual->mean_us) / 16;
    hedging->newest_start_us = MAX(hedging->newest_start_us, started_us);
    hedging->spent = MAX(hedging->spent - (by_copy ? 1 : 1.0 / ANSWERS_PER_HEDGE), 0);
}

static double patience_us(const struct hedging *hedging, struct silent_read read) {
    const struct usual_wait *usual = &hedging->usual[read.op == STORE_LIST];
    int64_t least_ms = read.op == STORE_LIST || usual->mean_us == 0 ? SECOND_MS : 300;
    double patience = MAX(4 * (usual->mean_us + usual->deviation_us), (double)(least_ms * MS_US));
    /* If no later request has been answered either, all are slow, and more would not help. */
    if (hedging->newest_start_us <= read.since_us && read.others > 3)
        patience *= 4;
    return read.priority == STORE_BACKGROUND ? 3 * patience : patience;
}

bool hedging_grant(struct hedging *hedging, struct silent_read read, int64_t now_us) {
    if (hedging->spent + 1 > HEDGE_ALLOWANCE ||
        (double)(now_us - read.since_us) < patience_us(hedging, read))
        return false;
    hedging->spent++;
    return true;
}
