#include "gc/pass.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/survey/holders.h"
#include "gc/survey/sweep.h"

#include <stdlib.h>

#define USED_KEY_MAX_AGE_MS MINUTE_MS
/* Of the tables outside the source that reach into no other, the watch asks about this many. */
enum { ALOOF_PER_INTERVAL = 32 };

/* Each root once, and frees the tables. */
static void take_roots(struct known_tables *tables, struct strings *roots) {
    known_tables_sort(tables);
    for (size_t i = 0; i < tables->count; i++)
        if (i == 0 || !text_equal(tables->items[i].root, tables->items[i - 1].root))
            strings_add(roots, tables->items[i].root);
    known_tables_free(tables);
}

int gc_search_tables(struct gc *gc, const struct gc_progress *progress, struct strings *roots,
                     struct err *err) {
    const struct source *source = gc->source;
    struct work work;
    work_init(&work, progress, STORE_BACKGROUND);
    struct search_result found = {0};
    int rc = finder_search(gc->finder, source, &(struct search_terms){.kind = SEARCH_CHEAP}, &work,
                           &found, err);
    if (rc == 0)
        rc = record_list(gc->catalog, source->store->identity, source->prefix, &found.tables, err);
    take_roots(&found.tables, roots);
    for (size_t i = 0; i < found.trashes.count; i++)
        strings_add(roots, found.trashes.items[i]);
    search_result_free(&found);
    work_destroy(&work);
    return rc;
}

struct watch {
    struct gc *gc;
    const struct gc_policy *policy;
    struct work work;
    struct neighbours tables;
    int64_t now_us, aloof_since_us;
};

static int watch_table(void *context, size_t index, struct err *err) {
    struct watch *watch = context;
    struct gc *gc = watch->gc;
    const struct neighbour *table = &watch->tables.items[index];
    struct table_place place = {table->source, table->root, table->format};
    if (table->source == gc->source || table->format->keeps_to_root)
        return 0;
    int64_t aloof_us = gc_note(gc, &place, NOTE_ALOOF_US);
    if (aloof_us != GC_UNSET && aloof_us > watch->aloof_since_us)
        return 0;
    struct gc_policy policy = holders_policy(gc, watch->policy, table->source);
    struct reading_terms terms = {.policy = &policy, .now_ms = gc_now_ms(gc), .work = &watch->work};
    struct record record;
    enum standing standing;
    struct err why;
    int rc = gc_open_record(gc, &place, &watch->work, &record, err);
    if (rc == 0)
        rc = reading_refresh(gc, &place, &record, &terms, watch->now_us - 1, &standing, &why, err);
    record_close(&record);
    return rc;
}

int gc_watch_neighbours(struct gc *gc, const struct gc_request *request, int64_t interval_ms,
                        struct err *err) {
    struct watch watch = {.gc = gc, .policy = request->policy};
    work_init(&watch.work, request->progress, STORE_BACKGROUND);
    struct search_terms terms = {.kind = SEARCH_CHEAP};
    int rc = neighbours_search(gc, watch.policy, gc->source->prefix, terms, &watch.work,
                               &watch.tables, err);
    if (rc == 0)
        rc = neighbours_recall(gc, watch.policy, false, &watch.tables, err);
    watch.now_us = gc_steady_us(gc);
    watch.aloof_since_us =
        watch.now_us - interval_ms * 1000 * (int64_t)(watch.tables.count / ALOOF_PER_INTERVAL);
    if (rc == 0)
        rc = work_each(watch.tables.count, watch_table, &watch, err);
    neighbours_free(&watch.tables);
    work_destroy(&watch.work);
    return rc;
}

int gc_table_above(struct gc *gc, const char *key, char **root, struct err *err) {
    struct work work;
    work_init(&work, NULL, STORE_BACKGROUND);
    int rc = survey_root_above(gc, key, USED_KEY_MAX_AGE_MS, &work, root, err);
    work_destroy(&work);
    return rc;
}

/* The table above may have taken the files before this one was made, and only its own pass can put
 * them back. */
static void post_missing_files(struct survey *survey, const struct survey_table *table) {
    struct address_range range = {0};
    char *address = stores_address(table->place.source, table->place.root);
    address_range_add(&range, address);
    changes_post(survey->gc->changes, survey->terms.work, range, false);
    free(address);
}

static int finish_pass(struct survey *survey, struct survey_table *table,
                       const struct delete_terms *terms, struct pass_result *out, struct err *err) {
    struct delete_result result = {0};
    /* The survey that followed must not count as a second sighting of an orphan. */
    bool mending = table->report.put_back.files > 0 || table->wanted_manifests.count > 0;
    int rc = terms && !mending ? sweep_table(survey, table, terms, NULL, NULL, &result, err) : 0;
    if (table->lacks_files && survey->above.inside.count > 0)
        post_missing_files(survey, table);
    out->spared = table->spared;
    out->has_trash = table->has_trash || result.trashed.files > 0;
    out->search = survey->search.report;
    survey->search.report = (struct gc_search){0};
    out->end = result.end;
    out->failed = result.failed;
    result.failed = (struct strings){0};
    out->table = table->report;
    table->report = (struct gc_table_report){0};
    bool files_left = table->doomed > result.deleted.files || table->wanted_manifests.count > 0;
    out->table.next_due_ms = files_left ? survey->now_ms : table->wake_ms;
    delete_result_free(&result);

    out->tip = xstrdup(table->reading.table.tip);
    if (table->reading.failure.code == ERR_NONE)
        return rc;
    *err = table->reading.failure;
    return -1;
}

/* A dropped table inside this one is also left to a pass of its own. */
static void list_nested(const struct survey *survey, struct strings *out) {
    for (size_t i = 0; i < survey->table_count; i++)
        if (survey->tables[i].role == ROLE_BOUNDARY &&
            !text_equal(survey->tables[i].place.root, survey->prefix))
            strings_add(out, survey->tables[i].place.root);
    for (size_t i = 0; i < survey->trash_homes.count; i++)
        if (!text_equal(survey->trash_homes.items[i], survey->prefix))
            strings_add(out, survey->trash_homes.items[i]);
}

static struct survey_table *table_of_pass(const struct survey *survey) {
    for (size_t i = 0; i < survey->table_count; i++)
        if (text_equal(survey->tables[i].home, survey->prefix))
            return &survey->tables[i];
    return NULL;
}

int pass_run(struct gc *gc, const struct gc_request *request, const struct delete_terms *terms,
             struct pass_result *out, struct err *err) {
    *out = (struct pass_result){0};
    bool puts_back = terms != NULL;
    if (terms && terms->only_put_back)
        terms = NULL;
    struct work work;
    work_init(&work, request->progress, STORE_BACKGROUND);
    struct survey_terms survey_terms = {.policy = request->policy,
                                        .work = &work,
                                        .consult = terms ? CONSULT_FOLDERS : CONSULT_CATALOG,
                                        .search_ms = terms ? terms->search_ms : 0,
                                        .acts = terms != NULL,
                                        .background = true,
                                        .to_delete = terms != NULL,
                                        .check_policy = terms != NULL};
    struct survey *survey;
    struct err trouble = {0};
    uint64_t changes = changes_count(gc->changes);
    int rc = puts_back ? sweep_prepare(gc, request->prefix, &survey_terms, &survey, &trouble, err)
                       : survey_run(gc, request->prefix, &survey_terms, &survey, err);
    out->changes_seen = changes_skip_own(gc->changes, changes, &work);
    if (rc == 0) {
        list_nested(survey, &out->nested);
        struct survey_table *table = table_of_pass(survey);
        out->dropped = table && table->role == ROLE_DROPPED;
        out->gone = !table || out->dropped;
        if (!survey_table_of(survey, request->prefix))
            finder_doubt(gc->finder, gc->source, request->prefix);
        if (table && !puts_back)
            table->report.put_back = (struct gc_tally){0};
        if (table)
            rc = finish_pass(survey, table, terms, out, err);
    }
    if (rc == 0 && trouble.code != ERR_NONE) {
        *err = trouble;
        rc = -1;
    }
    survey_free(survey);
    work_destroy(&work);
    return rc;
}

void pass_result_free(struct pass_result *result) {
    gc_table_report_free(&result->table);
    strings_free(&result->nested);
    strings_free(&result->failed);
    free(result->tip);
    gc_search_free(&result->search);
    *result = (struct pass_result){0};
}

static bool others_have_changed(struct gc *gc, struct pass_result *last) {
    if (last->spared)
        return changes_count(gc->changes) != last->changes_seen;
    char *address = stores_address(gc->source, last->table.root);
    /* Another host may have filled a trash since the pass. */
    bool reached = changes_reach(gc->changes, &last->changes_seen, address, last->has_trash);
    free(address);
    return reached;
}

int pass_tip_moved(struct gc *gc, struct pass_result *last, bool *moved, struct err *err) {
    *moved = last->gone || !last->table.recognised_only;
    if (!*moved || !last->tip || others_have_changed(gc, last))
        return 0;
    return format_named(last->table.format)
        ->tip_moved(gc->source->store, STORE_BACKGROUND, last->table.root, last->tip, moved, err);
}
