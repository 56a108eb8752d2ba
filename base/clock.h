/* base/clock.h: the time. Every date, age and time-out that decides something is read from a clock
 * that the caller supplies, so a test can move it. A wait for another thread or process, such as
 * lock_wait_us(), passes in real time whatever that clock says. Any thread may call a clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

struct clock {
    /* Milliseconds since 1970. Can jump. */
    int64_t (*now_ms)(struct clock *self);
    /* Microseconds since some fixed moment. Never goes back. */
    int64_t (*steady_us)(struct clock *self);
    void (*sleep_ms)(struct clock *self, int64_t ms);
};

/* The host's clock. It is never freed. */
struct clock *clock_system(void);

/* The moment on CLOCK_MONOTONIC that lies `us` of real time ahead. */
struct timespec steady_deadline(int64_t us);
