/* base/clock.h: the only way to the time. Any thread may call a clock. */
#ifndef TARN_BASE_CLOCK_H
#define TARN_BASE_CLOCK_H

#include <pthread.h>
#include <stdint.h>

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

/* Waits on a default condition for at most `us` of real time. May return early. */
void cond_wait_us(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t us);

#endif
