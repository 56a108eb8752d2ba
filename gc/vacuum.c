/* gc/vacuum.c: the commands that go over every table under a prefix. */
#include "backend/ops.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/survey/sweep.h"

#include <stdlib.h>
#include <sys/param.h>

/* One that cannot be asked is taken to keep none: the answer only adds a remark. */
static bool keeps_old_versions(const struct survey *survey) {
    struct store_request request = {
        .op = STORE_VERSIONING, .priority = survey->terms.work->priority, .key = ""};
    struct err ignored;
    return store_run(survey->gc->source->store, &request, &ignored) == 0 &&
           request.versioning.enabled;
}

static void add_to_totals(struct gc_report *out, const struct gc_table_report *report) {
    for (int class = 0; class < CLASS_COUNT; class ++)
        tally_add(&out->classes[class], report->classes[class]);
    tally_add(&out->deleted, report->deleted);
    tally_add(&out->trashed, report->trashed);
    tally_add(&out->put_back, report->put_back);
    out->trashed_until_ms = MAX(out->trashed_until_ms, report->trashed_until_ms);
}

static void add_dropped_table(struct gc_report *out, const struct survey_table *table) {
    add_to_totals(out, &table->report);
    for (size_t i = 0; i < table->report.notes.count; i++)
        strings_adopt(&out->notes,
                      xasprintf("the trash of the dropped table %s: %s",
                                rules_table_name(table->home), table->report.notes.items[i]));
}

/* Takes the reports from the tables that have files under the prefix. */
static void make_report(struct survey *survey, const char *prefix, struct gc_report *out) {
    const struct survey_table *above = survey_table_of(survey, prefix);
    for (int class = 0; class < CLASS_COUNT; class ++)
        tally_add(&out->classes[class], survey->unowned[class]);
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (table->role == ROLE_DROPPED && text_starts_with(table->place.root, prefix))
            add_dropped_table(out, table);
        if (table->role != ROLE_OWNER ||
            (table != above && !text_starts_with(table->place.root, prefix)))
            continue;
        add_to_totals(out, &table->report);
        *ARRAY_ADD(out->tables, out->table_count) = table->report;
        table->report = (struct gc_table_report){0};
    }
    out->trash_until_ms = survey->trash_until_ms;
    out->search = survey->search.report;
    survey->search.report = (struct gc_search){0};
    out->versioned = keeps_old_versions(survey);
}

/* A folder inside a table is still classified by that table's references. */
int gc_usage(struct gc *gc, const struct gc_request *request, struct gc_report *out,
             struct err *err) {
    *out = (struct gc_report){0};
    if (rules_check_orphan_age(request->policy, request->policy->orphan_age_ms, err) < 0)
        return -1;
    struct work work;
    work_init(&work, request->progress, STORE_AHEAD);
    struct survey_terms terms = {.policy = request->policy,
                                 .work = &work,
                                 .scope = request->prefix,
                                 .consult = CONSULT_AFRESH,
                                 .check_policy = true};
    char *root = NULL;
    struct survey *survey = NULL;
    int rc = 0;
    if (!text_equal(request->prefix, gc->source->prefix))
        rc = survey_root_above(gc, request->prefix, 0, &work, &root, err);
    if (rc == 0)
        rc = survey_run(gc, root ? root : request->prefix, &terms, &survey, err);
    if (rc == 0)
        make_report(survey, request->prefix, out);
    survey_free(survey);
    free(root);
    work_destroy(&work);
    return rc;
}

struct vacuum {
    struct survey *survey;
    gc_file_fn each;
    void *context;
    struct lock lock; /* held while each() runs, and guards the rest */
    struct strings *failed;
    struct err failure; /* the first */
};

static void tell_gone(void *context, const struct object *object) {
    struct vacuum *vacuum = context;
    lock_take(&vacuum->lock);
    if (vacuum->each)
        vacuum->each(vacuum->context, object);
    lock_release(&vacuum->lock);
}

/* One table's failure does not stop the others. */
static int sweep_one(void *context, size_t index, struct err *err) {
    struct vacuum *vacuum = context;
    struct delete_result result;
    int rc = sweep_table(vacuum->survey, &vacuum->survey->tables[index], NULL, tell_gone, vacuum,
                         &result, err);
    lock_take(&vacuum->lock);
    for (size_t i = 0; i < result.failed.count; i++)
        strings_add(vacuum->failed, result.failed.items[i]);
    if (rc < 0 && vacuum->failure.code == ERR_NONE)
        vacuum->failure = *err;
    lock_release(&vacuum->lock);
    delete_result_free(&result);
    return rc < 0 && err->code == ERR_CANCELLED ? -1 : 0;
}

static int sweep_all(struct vacuum *vacuum, struct err *err) {
    work_each(vacuum->survey->table_count, sweep_one, vacuum, err);
    strings_sort(vacuum->failed);
    *err = vacuum->failure;
    return err->code == ERR_NONE ? 0 : -1;
}

static int tell_plan(struct vacuum *vacuum, struct err *err) {
    struct survey *survey = vacuum->survey;
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        int64_t trash_ms = rules_trash_ms(survey->terms.policy, table->place.format->name);
        if (trash_ms > 0 && table->doomed_files.files > 0) {
            table->report.trashed = table->doomed_files;
            table->report.trashed_until_ms = classify_after(survey->now_ms, trash_ms) - 1;
        }
        struct shelf_cursor plan;
        shelf_open(&plan, survey->inventory, SHELF_DOOMED, i, "");
        for (const struct shelf_item *item; (item = shelf_next(&plan));) {
            tally_add(&table->report.deleted, (struct gc_tally){1, item->object.size});
            tell_gone(vacuum, &item->object);
        }
        shelf_close(&plan);
    }
    return inventory_check(survey->inventory, err);
}

static void warn_if_inside_table(const struct survey *survey) {
    const struct tables_above *above = &survey->above;
    const struct known_tables *tables = above->inside.count ? &above->inside : &above->beyond;
    if (survey->found.count == 0 && tables->count > 0) {
        const struct known_table *table = &tables->items[tables->count - 1];
        log_warn("the target lies inside the %s table at %s; a table is vacuumed only as a whole",
                 table->format->name, rules_table_name(table->root));
    }
}

int gc_vacuum(struct gc *gc, const struct gc_request *request, bool dry_run, gc_file_fn each,
              void *context, struct gc_report *out, struct err *err) {
    const struct gc_policy *policy = request->policy;
    *out = (struct gc_report){0};
    if (!dry_run && policy->as_of_ms != GC_UNSET)
        return err_set(err, ERR_USAGE, "--as-of only predicts; add --dry-run");
    if (rules_check_orphan_age(policy, policy->orphan_age_ms, err) < 0)
        return -1;
    struct work work;
    work_init(&work, request->progress, STORE_BACKGROUND);
    struct survey_terms terms = {.policy = policy,
                                 .work = &work,
                                 .consult = CONSULT_AFRESH,
                                 .acts = !dry_run,
                                 .to_delete = true,
                                 .check_policy = true};
    struct vacuum vacuum = {.each = each, .context = context, .failed = &out->failed};
    lock_init(&vacuum.lock, LOCK_VACUUM);
    int rc = dry_run
                 ? survey_run(gc, request->prefix, &terms, &vacuum.survey, err)
                 : sweep_prepare(gc, request->prefix, &terms, &vacuum.survey, &vacuum.failure, err);
    if (rc == 0) {
        warn_if_inside_table(vacuum.survey);
        rc = dry_run ? tell_plan(&vacuum, err) : sweep_all(&vacuum, err);
        make_report(vacuum.survey, request->prefix, out);
    }
    survey_free(vacuum.survey);
    lock_destroy(&vacuum.lock);
    work_destroy(&work);
    return rc;
}
