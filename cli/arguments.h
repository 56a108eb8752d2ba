/* cli/arguments.h: from the words of a command line to an invocation. */
#pragma once

#include "cli/command.h"

/* Reads the words after the command's name, which end with NULL, and any --config file. Call
 * invocation_free() even if it fails. */
int invocation_read(struct invocation *out, const struct command *command, char **words,
                    struct err *err);
void invocation_free(struct invocation *invocation);

/* Checks the value and adds it. A local path becomes absolute, because a daemon may be the one to
 * use it; a relative one starts at `folder`, or for NULL at the working folder. */
int assign(struct assignments *list, const struct option *option, const char *value,
           const char *section, enum layer layer, const char *folder, struct err *err);

/* An option's name as people also write it: in any letter case, and with '_' for '-'. */
char *option_name_normalise(const char *name, size_t length);
