/* cli/policy_setup.h: the parts of a policy that depend on where it is applied. */
#pragma once

#include "cli/options.h"

/* Where a policy is applied, and what for. */
struct policy_use {
    const struct source *source;
    const char *prefix; /* of the target; the policy borrows it */
    bool deletes;       /* so a setting that protects and cannot work is an error, not a warning */
    struct clock *clock;
    FILE *messages;    /* for warnings */
    const char *typed; /* the SOURCE as the user wrote it, or NULL */
};

/* Completes settings->policy, whose `mountpoint` is already set: opens the sources of
 * --search-within and --references-from, and applies the sections of config files. Call
 * policy_release() even if it fails. */
int policy_complete(struct settings *settings, const struct assignments *list,
                    const struct policy_use *use, struct err *err);
void policy_release(struct gc_policy *policy);

/* Gives a policy that is made inside a mount the links by which the mount's source was named. */
void policy_copy_links(struct gc_policy *policy, const struct gc_policy *from);
