/* cli/policy.h: the parts of a policy that depend on where it is applied. */
#ifndef TARN_CLI_POLICY_H
#define TARN_CLI_POLICY_H

#include "cli/options.h"

/* Completes settings->policy for the target at `prefix`, which it borrows: opens the sources of
 * --references-from, and applies the sections of config files. Warnings go to `messages`. Call
 * policy_release() even if it fails. */
int policy_complete(struct settings *settings, const struct assignments *list,
                    const struct source *source, const char *prefix, struct clock *clock,
                    FILE *messages, struct err *err);
void policy_release(struct gc_policy *policy);

#endif
