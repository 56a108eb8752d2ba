/* tests/gc/simulation/steps.h: one seed, from an empty bucket to a lake at rest. */
#pragma once

#include "tests/gc/simulation/world.h"

/* `sim` is zeroed, but for `rng` and `verbose`. Hosts keep their state in `folder`, and leave it
 * empty. Afterwards `failed`, `counts` and `story` are set, and the caller frees the story. */
void sim_run(struct sim *sim, const char *folder);
