/* tests/gc/simulation/connection.h: the bucket and the time as one host sees them. A request ends
 * inside submit(), and nothing tries it again: a fault here is one that outlasted the retries. */
#ifndef TARN_TESTS_GC_SIMULATION_CONNECTION_H
#define TARN_TESTS_GC_SIMULATION_CONNECTION_H

#include "tests/gc/simulation/world.h"

/* Sets the host's store and clock. Requests belong to the pass that is running. */
void sim_connect(struct sim_host *host);

#endif
