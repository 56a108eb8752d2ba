/* gc/report/recent.h: the last few surveys, so that a walk through a view does not list a table
 * again for each folder. Any thread may use it. */
#pragma once

#include "gc/plan/survey.h"

struct recent *recent_new(void);
void recent_free(struct recent *recent);

struct recent_question {
    const char *prefix;
    const struct gc_policy *policy;
    struct work *work;
    enum consult consult;
    int64_t max_age_ms; /* a table that was read earlier than that has its tip checked */
    bool afresh;        /* files may have gone without a commit, and that matters */
};

typedef int (*survey_fn)(void *context, struct survey *survey, struct err *err);

/* Gives use() a survey, with its classes, of the prefix and of all of a table that lies above it.
 * Fails if the store failed any table that the prefix touches. */
int recent_use(struct gc *gc, const struct recent_question *question, survey_fn use, void *context,
               struct err *err);
