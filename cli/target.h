/* cli/target.h: runs a command's work() where its target is. */
#pragma once

#include "cli/command.h"

/* Here for a SOURCE, and in the daemon for a path in a mount. */
int target_run(const struct invocation *invocation, struct err *err);

/* Whether the command deletes. Its dry run counts, because that must say what the real one does. */
bool target_deletes(const struct command *command);

/* Completes the job's request and policy from `settings`, which `list` built, and runs the work. */
int target_work(const struct command *command, struct job *job, struct settings *settings,
                const struct assignments *list, struct err *err);
