/* tests/support/fake_clock.h: a clock that moves only when told to, or when someone sleeps on it.
 */
#pragma once

#include "base/clock.h"

struct fake_clock {
    struct clock clock;
    _Atomic int64_t now_ms; /* set it to make the time of day jump */
    _Atomic int64_t steady_us;
};

void fake_clock_init(struct fake_clock *fake, int64_t now_ms);
void fake_clock_advance(struct fake_clock *fake, int64_t ms);
