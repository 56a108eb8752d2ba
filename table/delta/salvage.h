/* table/delta/salvage.h: reports what can still be read of a table that is refused, since the
 * files that it names may lie in other tables. */
#pragma once

#include "table/delta/state.h"
#include "table/faults.h"

/* Searches every file of the log that `state` has not seen. If the log was `replayed` to its end,
 * the checkpoints have nothing to add, and only its JSON is searched. */
void delta_salvage(struct format_scan *scan, const struct delta_log *log,
                   const struct delta_state *state, bool replayed, struct faults *faults);
