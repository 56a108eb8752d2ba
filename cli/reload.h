/* cli/reload.h: reads a running mount's config file again. */
#pragma once

#include "cli/command.h"

/* The configurations that one mount has had. Each stays until the unmount, since a pass or a
 * command may still be using it. */
struct reloader {
    const struct invocation *invocation;
    const struct source *source;
    const struct settings *first;
    const struct gc_policy *_Atomic second; /* the successor of the first policy */
};

/* Borrows all three, and lets the policy in `settings` have a successor. *out must not move. */
void reloader_init(struct reloader *out, const struct invocation *invocation,
                   const struct source *source, struct settings *settings);
void reloader_free(struct reloader *reloader);

/* Its argument is a reloader. It waits on the store, and logs the outcome. One call at a time. */
void reloader_run(void *reloader);

/* What is in force now. Any thread may call it. */
struct configuration {
    const struct assignments *assignments;
    const struct gc_policy *policy;
};
struct configuration reloader_current(const struct reloader *reloader);
