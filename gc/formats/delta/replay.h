/* gc/formats/delta/replay.h: brings the catalog from a state to the end of a log. */
#ifndef TARN_GC_FORMATS_DELTA_REPLAY_H
#define TARN_GC_FORMATS_DELTA_REPLAY_H

#include "gc/formats/delta/state.h"

/* Reports the versions and references that `state` has not covered, and advances it. A new state
 * means that the catalog starts empty. `lineage` is that of the state to this log.
 *
 * It reads on after a file that it refuses, since the files that a refused table names are still
 * spared in other tables. ERR_STALE or ERR_NOT_FOUND: the log is not the one that was listed, or
 * not the one that the state was made from. */
int delta_replay(struct format_scan *scan, const struct delta_log *log, struct delta_state *state,
                 enum delta_lineage lineage, struct err *err);

#endif
