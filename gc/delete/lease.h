/* gc/delete/lease.h: one host at a time deletes in a table. A lease only saves work: where the
 * store cannot keep one, the work goes on without it. One thread uses a lease. */
#pragma once

#include "backend/store.h"
#include "base/clock.h"

struct lease;

/* NULL if another holder's has not expired. A thread renews it until lease_release(). Borrows the
 * store, the clock and `table`. */
struct lease *lease_take(struct store *store, struct clock *clock, const char *table,
                         int64_t duration_ms);
/* Asks the store. False once another holder has taken it over. */
bool lease_check(struct lease *lease);
/* Removes it from the store if it is still ours, and frees it. NULL is fine. */
void lease_release(struct lease *lease);
