/* gc/delete/abort.h: aborts unfinished uploads. That cannot be undone. */
#pragma once

#include "gc/delete/job.h"
#include "gc/plan/survey.h"

/* All of it is borrowed. */
struct abort_job {
    struct gc *gc;
    const struct gc_policy *policy;
    struct work *work;
    const struct delete_terms *terms; /* NULL for a command */
    const struct version_page *uploads;
    int64_t now_ms;              /* when they were found to be silent */
    const char *prefix;          /* holds them all, and has the lease */
    const struct survey *survey; /* knows their tables; NULL if they lie in none */
};

struct abort_job abort_job_of(struct survey *survey, const struct delete_terms *terms);
/* Adds each upload that went to `aborted`, and goes on past one that fails. Sets *end only if it
 * stopped early. */
int abort_uploads(const struct abort_job *job, struct listing *aborted, enum delete_end *end,
                  struct err *err);
