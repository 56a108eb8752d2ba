/* gc/plan/judge.h: gathers the facts about a survey's files, and puts them to the classifier. */
#pragma once

#include "gc/plan/claims.h"

/* Fills the table's report and its file sets, in place of what an earlier call put there. */
int judge_table(struct survey *survey, struct survey_table *table, struct err *err);
/* Counts the files that belong to no table, and those in the earlier folders of tables. */
int judge_unowned(struct survey *survey, struct err *err);
/* Tells the liveness hook what has changed since it was last told. */
void judge_announce(struct survey *survey);

/* What it takes to judge single files of one table. All of it is borrowed. */
struct judge_context {
    const struct survey *survey;
    const struct survey_table *table;
    const struct format_table *read;
    const struct table_facts *facts;
    struct record *record; /* NULL for a dropped table or a job */
    unsigned reclaim;      /* as in struct rules */
};

struct judgement {
    struct verdict verdict;
    const char *referrer;   /* the name of the table whose claim was the longest, or NULL ... */
    size_t referrer_number; /* ... and its number */
    bool spared;            /* a claim keeps it longer than its own table would */
    bool namesake;          /* it would go, but has the name of a reference that points elsewhere */
    struct first_seen seen; /* `file` is 0 unless it is worth remembering */
};

/* `refs` are the table's references to it. */
struct judgement judge_file(const struct judge_context *judge, const struct object *object,
                            const struct ref_group *refs);
/* The kind that frees the file beyond a default vacuum, or RECLAIM_DATA if none does. `verdict` is
 * judge_file()'s. */
enum reclaim_kind judge_forecast(const struct judge_context *judge, const struct object *object,
                                 const struct ref_group *refs, const struct verdict *verdict);
/* For a file in a table that is not understood, or in none. */
struct verdict judge_off_limits(const struct object *object);

/* The facts that follow from the rules and the versions; there is no hold or horizon in them. */
struct table_facts judge_table_facts(const struct rules *rules,
                                     const struct record_versions *versions, int64_t now_ms);
