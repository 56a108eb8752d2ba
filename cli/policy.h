/* cli/policy.h: the parts of a policy that depend on where it is applied. */
#ifndef TARN_CLI_POLICY_H
#define TARN_CLI_POLICY_H

#include "cli/options.h"

/* Completes settings->policy for the target at `prefix`, which it borrows: opens the sources of
 * --references-from, and turns the sections of config files into overrides. A mount's own settings
 * are relative to the source, and a command's to the target. Call policy_release() even if it
 * fails. */
int policy_complete(struct settings *settings, const struct assignments *list,
                    const struct source *source, const char *prefix, struct clock *clock,
                    struct err *err);
void policy_release(struct gc_policy *policy);

#endif
