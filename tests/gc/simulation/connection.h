/* tests/gc/simulation/connection.h: the bucket and the time as one host sees them. A request ends
 * inside submit(), and nothing tries it again: a fault here is one that outlasted the retries. */
#pragma once

#include "tests/gc/simulation/world.h"

/* Sets the host's store and clock. Requests belong to the pass that is running. */
void sim_connect(struct sim_host *host);
