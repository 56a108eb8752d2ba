#include "base/clock.h"

#include <errno.h>
#include <time.h>

static int64_t read_us(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

struct timespec steady_deadline(int64_t us) {
    const int64_t longest = 365 * DAY_MS * 1000;
    int64_t at = read_us(CLOCK_MONOTONIC) + (us < 0 ? 0 : us > longest ? longest : us);
    return (struct timespec){.tv_sec = at / 1000000, .tv_nsec = at % 1000000 * 1000};
}

static int64_t system_now_ms(struct clock *self) {
    (void)self;
    return read_us(CLOCK_REALTIME) / 1000;
}

static int64_t system_steady_us(struct clock *self) {
    (void)self;
    return read_us(CLOCK_MONOTONIC);
}

static void system_sleep_ms(struct clock *self, int64_t ms) {
    (void)self;
    struct timespec deadline = steady_deadline(ms * 1000);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

struct clock *clock_system(void) {
    static struct clock system = {system_now_ms, system_steady_us, system_sleep_ms};
    return &system;
}
