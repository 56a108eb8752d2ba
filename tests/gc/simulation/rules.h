/* tests/gc/simulation/rules.h: the rules that an operator stores in the bucket. */
#pragma once

#include "tests/gc/simulation/world.h"

/* Stores a longer retention or `reclaim`, for the lake or the bucket. Each happens once at most. */
void sim_store_rule(struct sim *sim);
/* The table's own retention, or that of a rule for it. */
int64_t sim_retention_ms(const struct sim *sim, const struct sim_table *table);
