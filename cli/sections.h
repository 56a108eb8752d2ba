/* cli/sections.h: from the sections of config files to the key prefixes that they cover. */
#ifndef TARN_CLI_SECTIONS_H
#define TARN_CLI_SECTIONS_H

#include "cli/options.h"

/* Adds the policy's overrides for the target at `prefix`. A mount's own sections are relative to
 * the source, and a command's to the target. One that matches nothing is named on `messages`. */
int sections_apply(struct gc_policy *policy, const struct assignments *list,
                   const struct source *source, const char *prefix, FILE *messages,
                   struct err *err);

/* Sets one key of a section. */
int section_set(struct gc_override *override, const char *name, const char *value, struct err *err);

#endif
