/* gc/plan/uploads.h: the unfinished multipart uploads that nobody will finish (safety rule 11). */
#pragma once

#include "gc/plan/survey.h"

/* Gives those under the prefix that have been silent for the orphan age at their key. The caller
 * frees *out, after a failure too. */
int uploads_find_silent(struct gc *gc, const struct gc_policy *policy, const char *prefix,
                        int64_t now_ms, struct work *work, struct version_page *out,
                        struct err *err);
/* Asks the store again whether the upload is there, with no new part. */
int uploads_check_silent(struct gc *gc, const struct gc_policy *policy,
                         const struct object_version *upload, int64_t now_ms, struct work *work,
                         bool *silent, struct err *err);
/* Once the tables are judged: counts those that could go, and keeps in the survey those that may.
 */
int uploads_plan(struct survey *survey, struct err *err);
