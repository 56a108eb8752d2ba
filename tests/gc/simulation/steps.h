/* tests/gc/simulation/steps.h: one seed, from an empty bucket to a lake at rest. */
#ifndef TARN_TESTS_GC_SIMULATION_STEPS_H
#define TARN_TESTS_GC_SIMULATION_STEPS_H

#include "tests/gc/simulation/world.h"

/* `sim` is zeroed, but for `rng` and `verbose`. Hosts keep their state in `folder`, and leave it
 * empty. Afterwards `failed`, `counts` and `story` are set, and the caller frees the story. */
void sim_run(struct sim *sim, const char *folder);

#endif
