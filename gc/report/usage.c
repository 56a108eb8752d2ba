/* gc/report/usage.c: what the tables under a prefix use, by class. */
#include "base/text.h"
#include "gc/plan/survey.h"
#include "gc/report/report.h"
#include "gc/report/trend.h"

#include <stdlib.h>

/* A folder inside a table is still classified by that table's references. */
int gc_usage(struct gc *gc, const struct gc_request *request, enum usage_detail detail,
             struct gc_report *out, struct err *err) {
    *out = (struct gc_report){0};
    if (rules_check_orphan_age(request->policy, request->policy->orphan_age_ms, err) < 0)
        return -1;
    struct work work;
    work_init(&work, request->progress, STORE_AHEAD);
    struct survey_terms terms = {.policy = request->policy,
                                 .work = &work,
                                 .scope = request->prefix,
                                 .consult = CONSULT_AFRESH,
                                 .check_policy = true,
                                 .forecasts = detail != USAGE_SIZES,
                                 .with_uploads = detail != USAGE_SIZES};
    struct survey *survey;
    int rc = survey_run_around(gc, request->prefix, &terms, &survey, err);
    if (rc == 0)
        survey_summarise(survey, request->prefix, out);
    if (rc == 0 && detail == USAGE_TRENDS)
        rc = trends_fill(survey, out, err);
    survey_free(survey);
    work_destroy(&work);
    return rc;
}
