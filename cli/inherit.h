/* cli/inherit.h: what a command on a path in a mount takes from that mount. */
#pragma once

#include "cli/options.h"

/* Adds the mount's settings, in the mount's layers. What it was told to do at that moment, such as
 * --json or --force, is left out. */
void inherit_settings(struct assignments *out, const struct assignments *mount);

/* Whether the command leaves --retain and --orphan-age as the mount has them. */
bool inherit_keeps_periods(const struct assignments *list);

/* Names each setting that makes a delete less careful and comes from the mount alone. */
void inherit_tell_risks(const struct gc_policy *policy, const struct assignments *list,
                        FILE *messages);
