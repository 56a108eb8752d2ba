/* gc/report/trashed.h: what the trash, and this host's audit log, say about one file. */
#pragma once

#include "gc/report/report.h"

/* Explains a key that does not exist, if a trash has its file. Otherwise it fails, and says when
 * this host deleted the file, if it did. On entry `err` is the failure to find the key. */
int trashed_explain_key(struct gc *gc, const struct gc_policy *policy, const char *key,
                        struct gc_explanation *out, struct err *err);
/* If the explanation's object is a copy in a trash, adds which file it stands for. */
int trashed_explain_copy(struct gc *gc, const struct gc_policy *policy, struct gc_explanation *out,
                         struct err *err);
