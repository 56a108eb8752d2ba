#include "gc/reaper/pass.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/delete/abort.h"
#include "gc/delete/expire.h"
#include "gc/delete/put_back.h"
#include "gc/delete/sweep.h"
#include "gc/model/changes.h"

#include <stdlib.h>
#include <sys/param.h>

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
    /* The survey that followed must not count as the second pass that sees an orphan. */
    bool mending = table->report.put_back.files > 0 || table->wanted_manifests.count > 0;
    int rc = terms && !mending ? sweep_table(survey, table, terms, NULL, NULL, &result, err) : 0;
    if (rc == 0 && terms && !mending && result.end == DELETE_FINISHED)
        rc = expire_table(survey, table, terms, &result.end, err);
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
    bool files_left = table->planned > result.deleted.files || table->wanted_manifests.count > 0;
    out->table.next_due_ms = files_left ? survey->now_ms : table->wake_ms;
    out->wake_ms = table->wake_ms;
    delete_result_free(&result);

    out->tip = xstrdup(table->read.table.tip);
    if (table->read.failure.code == ERR_NONE)
        return rc;
    *err = table->read.failure;
    return -1;
}

/* The jobs of one folder, and its trash, are tables of their own in the survey. */
static int sweep_others(struct survey *survey, const struct survey_table *first,
                        const struct delete_terms *terms, struct pass_result *out,
                        struct err *err) {
    int rc = 0;
    for (struct survey_table *table = survey->tables;
         rc == 0 && table < survey->tables + survey->table_count; table++) {
        out->has_jobs |= table->role == ROLE_JOB;
        if (!terms || table <= first || !text_equal(table->home, survey->prefix) ||
            out->end != DELETE_FINISHED)
            continue;
        struct delete_result result;
        rc = sweep_table(survey, table, terms, NULL, NULL, &result, err);
        out->end = result.end;
        tally_add(&out->table.deleted, result.deleted);
        tally_add(&out->table.trashed, result.trashed);
        out->table.trashed_until_ms = MAX(out->table.trashed_until_ms, result.trashed_until_ms);
        delete_result_free(&result);
    }
    if (rc < 0 || !terms || out->end != DELETE_FINISHED)
        return rc;
    if (survey->upload_trouble)
        strings_add(&out->table.notes, survey->upload_trouble);
    struct abort_job uploads = abort_job_of(survey, terms);
    return abort_uploads(&uploads, &out->aborted, &out->end, err);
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
                                        .consult = terms ? CONSULT_FOLDERS : CONSULT_INDEX,
                                        .search_ms = terms ? terms->search_ms : 0,
                                        .acts = terms != NULL,
                                        .background = true,
                                        .to_delete = terms != NULL,
                                        .check_policy = terms != NULL,
                                        .with_uploads = terms && terms->with_uploads};
    struct survey *survey;
    struct err trouble = {0};
    uint64_t changes = changes_count(gc->changes);
    int rc = puts_back
                 ? survey_and_put_back(gc, request->prefix, &survey_terms, &survey, &trouble, err)
                 : survey_run(gc, request->prefix, &survey_terms, &survey, err);
    out->changes_seen = changes_skip_own(gc->changes, changes, &work);
    if (rc == 0) {
        list_nested(survey, &out->nested);
        struct survey_table *table = table_of_pass(survey);
        out->dropped = table && survey_is_leftover(table);
        out->gone = !table || out->dropped;
        if (!survey_table_of(survey, request->prefix))
            finder_doubt(gc->finder, gc->source, request->prefix);
        if (table && !puts_back)
            table->report.put_back = (struct gc_tally){0};
        if (table)
            rc = finish_pass(survey, table, terms, out, err);
        if (table && rc == 0)
            rc = sweep_others(survey, table, terms, out, err);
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
    listing_free(&result->aborted);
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

int pass_tip_moved(struct gc *gc, const struct gc_request *request, struct pass_result *last,
                   bool *moved, struct err *err) {
    *moved = last->gone || !last->table.recognised_only;
    if (!*moved || !last->tip || others_have_changed(gc, last))
        return 0;
    struct work work;
    work_init(&work, request->progress, STORE_BACKGROUND);
    struct table_place place = {gc->source, last->table.root, format_named(last->table.format)};
    struct read_terms terms = {.policy = request->policy, .work = &work};
    int rc = table_tip_moved(gc, &place, &terms, last->tip, TIP_QUICK, moved, err);
    work_destroy(&work);
    return rc;
}
