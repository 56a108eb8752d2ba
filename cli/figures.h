/* cli/figures.h: a daemon's figures under their public names, which scripts and dashboards rely on:
 * add to them, and rename nothing. */
#pragma once

#include "base/json.h"
#include "fs/daemon.h"

json_t *figures_as_json(const struct daemon_stats *stats);
/* In Prometheus's text format. */
void figures_as_metrics(const struct daemon_stats *stats, struct buf *out);

/* Likewise, the figures of each table that the daemon's reaper follows. */
void table_figures_as_metrics(const struct daemon *daemon, struct buf *out);
