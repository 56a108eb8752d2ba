/* cli/sections.h: from the sections of config files to the key prefixes that they cover. */
#pragma once

#include "cli/policy_setup.h"

/* Adds the overrides to settings->policy. A mount's own sections are relative to the source, and a
 * command's to the target. One that matches nothing is ERR_USAGE if it protects and the policy is
 * used to delete, and otherwise gives a warning. */
int sections_apply(struct settings *settings, const struct assignments *list,
                   const struct policy_use *use, struct err *err);

/* Sets one key of a section. */
int section_set(struct gc_override *override, const char *name, const char *value, struct err *err);
