/* gc/survey/survey.h: lists a prefix, then reads the tables in it, then classifies every file.
 * Every report, view and vacuum rests on one. It is for one thread at a time, but its tables can be
 * swept in parallel. */
#ifndef TARN_GC_SURVEY_SURVEY_H
#define TARN_GC_SURVEY_SURVEY_H

#include "gc/catalog/sightings.h"
#include "gc/find/finder.h"
#include "gc/survey/reading.h"

/* How hard to look for tables outside the prefix that keep files in it. It is done only if a file
 * would go otherwise. */
enum consult {
    CONSULT_CATALOG, /* take their last known references */
    CONSULT_FOLDERS, /* search by folder, and bring them up to date */
    CONSULT_ALL,     /* search by a flat listing, which also finds a table inside a table */
};

/* All of it is borrowed while the survey is in use. */
struct survey_terms {
    const struct gc_policy *policy;
    struct work *work;
    const char *scope; /* count only the files under this prefix; NULL: all */
    enum consult consult;
    bool background; /* only the table at the prefix itself; an orphan needs two sightings */
    bool to_delete;  /* the plan of a vacuum, dry or not */
    /* A policy that needs --force is a failure, or in the background a refusal. */
    bool check_policy;
    bool keep_classes; /* fill SHELF_CLASS */
};

enum table_role {
    ROLE_OWNER,    /* the files under its root are its own */
    ROLE_SHADOW,   /* another format has the same root, and owns the files */
    ROLE_BOUNDARY, /* no table after all, or left to another pass; its files are nobody's here */
};

struct survey_table {
    struct table_place place;
    enum table_role role;
    struct reading reading;
    int64_t checked_us; /* when the reading was last known to be current */
    char *refused;      /* a reason besides the reader's */
    struct rules rules;
    struct table_facts facts;
    int64_t *sinks_ms; /* those of `facts`, which outlive a reading */
    bool heard;
    struct sightings sightings; /* as they were before this survey */

    struct gc_table_report report;
    int64_t wake_ms;         /* when anything next falls due, Tarn's own objects too; or GC_UNSET */
    uint64_t doomed;         /* files on SHELF_DOOMED */
    int64_t doomed_since_ms; /* when the last of them became reclaimable */
    bool spared;             /* a claim kept a file */
    struct strings missing;  /* files that a recent commit added and the listing lacks */
};

struct survey {
    struct gc *gc;
    char *prefix;
    struct survey_terms terms;
    int64_t listed_us, read_us; /* when the listing began and ended */
    int64_t seen_ms, now_ms;    /* when it ended; and the same, or the policy's --as-of */
    struct inventory *inventory;
    struct strings links; /* what the listing skipped */
    struct tables_above above;
    struct known_tables found;
    struct survey_table *tables; /* one for each found */
    size_t table_count;
    struct claims *claims;
    struct gc_tally unowned[CLASS_COUNT]; /* files that belong to no table */
};

/* Starts again once if the catalog turns out to be damaged. *out is NULL after a failure. */
int survey_run(struct gc *gc, const char *prefix, const struct survey_terms *terms,
               struct survey **out, struct err *err);
void survey_free(struct survey *survey);

/* The table with the longest root that the key starts with, never a shadow; or NULL. */
struct survey_table *survey_table_of(const struct survey *survey, const char *key);
/* Why the table is refused, or NULL. */
const char *survey_refusal(const struct survey_table *table);
/* Whether its files are classified by its references. */
bool survey_understands(const struct survey_table *table);

/* Opens the table's record, and reads the table again unless the record is as `reading` left it.
 * The record is to be closed even after a failure. */
int survey_open_record(struct survey *survey, const struct survey_table *table, struct work *work,
                       struct reading *reading, struct record *record, struct err *err);

/* The root of the innermost table of the source that holds the key or prefix, or NULL. */
int survey_root_above(struct gc *gc, const char *key, int64_t max_age_ms, struct work *work,
                      char **root, struct err *err);

#endif
