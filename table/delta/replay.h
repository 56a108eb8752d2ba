/* table/delta/replay.h: brings the catalog from a state to the end of a log. */
#pragma once

#include "table/delta/state.h"

/* Reports the versions and references that `state` has not covered, and advances it. A new state
 * means that the catalog starts empty. Unless the log is known to be `continuous` with the state,
 * its first new checkpoint replaces the live files. The log has passed delta_log_check(). */
int delta_replay(struct format_scan *scan, const struct delta_log *log, struct delta_state *state,
                 bool continuous, struct err *err);

/* Reads the whole log for what a `partial` state lacks, and reports nothing. */
int delta_complete_state(struct format_scan *scan, const struct delta_log *log,
                         struct delta_state *state, struct err *err);
