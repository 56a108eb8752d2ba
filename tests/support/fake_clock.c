#include "tests/support/fake_clock.h"

static int64_t fake_now_ms(struct clock *self) {
    return ((struct fake_clock *)self)->now_ms;
}

static int64_t fake_steady_us(struct clock *self) {
    return ((struct fake_clock *)self)->steady_us;
}

static void fake_sleep_ms(struct clock *self, int64_t ms) {
    fake_clock_advance((struct fake_clock *)self, ms);
}

void fake_clock_init(struct fake_clock *fake, int64_t now_ms) {
    fake->clock = (struct clock){fake_now_ms, fake_steady_us, fake_sleep_ms};
    fake->now_ms = now_ms;
    fake->steady_us = 1000000;
}

void fake_clock_advance(struct fake_clock *fake, int64_t ms) {
    fake->now_ms += ms;
    fake->steady_us += ms * 1000;
}
