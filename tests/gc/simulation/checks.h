/* tests/gc/simulation/checks.h: the invariants and the safety rules, held against the model. A
 * check that does not hold calls sim_fail(). */
#pragma once

#include "tests/gc/simulation/world.h"

/* The running pass is about to delete the key. */
void sim_check_delete(struct sim *sim, const char *key);
/* It has written the key by this PUT or COPY; `lost` is the file that was there, or NULL. */
void sim_check_write(struct sim *sim, const struct store_request *request,
                     const struct sim_file *lost);
/* It has ended. `finished` is false if it left the table to the holder of a lease. */
void sim_check_pass(struct sim *sim, bool finished);
/* After every step. */
void sim_check_world(struct sim *sim);

/* Once the writers rest and every period has passed: a key that should not be there, or NULL. */
const char *sim_find_garbage(const struct sim *sim);
/* Likewise, the key of a file that is needed and still in the trash. */
const char *sim_find_late(const struct sim *sim);
