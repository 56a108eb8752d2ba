/* tests/gc/simulation/writers.h: what engines and people do to a lake. Each call makes its own
 * choices, and does nothing where a writer could not do it. */
#pragma once

#include "tests/gc/simulation/world.h"

/* The roots of the first tables, which hosts may have as their sources. */
#define SIM_LAKE "lake/"
#define SIM_FIRST_ROOT SIM_LAKE "events/"

/* Whether a step's files and tables would still fit into the model. */
bool sim_has_room(const struct sim *sim);
/* A table that stands, or NULL. */
struct sim_table *sim_any_table(struct sim *sim);

void sim_create(struct sim *sim);
/* Appends, overwrites or compacts. */
void sim_commit(struct sim *sim);
/* Writes data and waits: an ordinary job, a streaming sink, or a commit left as a draft. Another
 * write may overtake it at once. */
void sim_stall(struct sim *sim);
/* A stalled write commits, is left as a draft, or is aborted. */
void sim_resume(struct sim *sim);
/* An aborted job runs again, and writes more bytes under a name that it used before. */
void sim_retry(struct sim *sim);
void sim_restore(struct sim *sim);
/* A shallow clone or add_files, into a new table or one that stands. */
void sim_clone(struct sim *sim);
void sim_tidy(struct sim *sim);
/* Begins to copy in a table with old file times, or copies more of one. */
void sim_copy_in(struct sim *sim);
void sim_drop(struct sim *sim);
void sim_add_foreign(struct sim *sim);

/* Ends the table's copy and its stalled write, and perhaps appends once more. */
void sim_wind_up(struct sim *sim, struct sim_table *table);
