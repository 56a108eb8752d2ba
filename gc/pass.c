#include "gc/pass.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/survey/sweep.h"

#include <stdlib.h>

#define USED_KEY_MAX_AGE_MS MINUTE_MS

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
    struct known_tables tables = {0};
    int rc = finder_search(gc->finder, source, SEARCH_CHEAP, &work, &tables, err);
    if (rc == 0)
        rc = record_list(gc->catalog, source->store->identity, source->prefix, &tables, err);
    take_roots(&tables, roots);
    work_destroy(&work);
    return rc;
}

int gc_table_above(struct gc *gc, const char *key, char **root, struct err *err) {
    struct work work;
    work_init(&work, NULL, STORE_BACKGROUND);
    int rc = survey_root_above(gc, key, USED_KEY_MAX_AGE_MS, &work, root, err);
    work_destroy(&work);
    return rc;
}

/* By the catalog, which the other tables' own passes keep current. Never 0. */
static int sum_outside_references(struct gc *gc, uint64_t *sum, struct err *err) {
    struct known_tables tables = {0};
    int rc =
        record_list(gc->catalog, gc->source->store->identity, gc->source->prefix, &tables, err);
    *sum = 0;
    for (size_t i = 0; i < tables.count; i++)
        *sum += tables.items[i].outside_sum;
    *sum |= 1;
    known_tables_free(&tables);
    return rc;
}

static int finish_pass(struct survey *survey, struct survey_table *table,
                       const struct delete_terms *terms, struct pass_result *out, struct err *err) {
    struct delete_result result = {0};
    int rc = table->spared ? sum_outside_references(survey->gc, &out->outside_sum, err) : 0;
    if (rc == 0 && terms)
        rc = sweep_table(survey, table, terms, NULL, NULL, &result, err);
    out->end = result.end;
    out->failed = result.failed;
    result.failed = (struct strings){0};
    out->table = table->report;
    table->report = (struct gc_table_report){0};
    bool files_left = table->doomed > result.deleted.files;
    out->table.next_due_ms = files_left ? survey->now_ms : table->wake_ms;
    delete_result_free(&result);

    out->tip = xstrdup(table->reading.table.tip);
    if (table->reading.failure.code == ERR_NONE)
        return rc;
    *err = table->reading.failure;
    return -1;
}

int pass_run(struct gc *gc, const struct gc_request *request, const struct delete_terms *terms,
             struct pass_result *out, struct err *err) {
    *out = (struct pass_result){0};
    struct work work;
    work_init(&work, request->progress, STORE_BACKGROUND);
    struct survey_terms survey_terms = {.policy = request->policy,
                                        .work = &work,
                                        .consult = terms ? CONSULT_FOLDERS : CONSULT_CATALOG,
                                        .background = true,
                                        .to_delete = terms != NULL,
                                        .check_policy = terms != NULL};
    struct survey *survey;
    int rc = survey_run(gc, request->prefix, &survey_terms, &survey, err);
    if (rc == 0) {
        for (size_t i = 0; i < survey->table_count; i++)
            if (survey->tables[i].role == ROLE_BOUNDARY &&
                !text_equal(survey->tables[i].place.root, request->prefix))
                strings_add(&out->nested, survey->tables[i].place.root);
        struct survey_table *table = survey_table_of(survey, request->prefix);
        out->gone = !table || table->role != ROLE_OWNER;
        if (!table)
            finder_doubt(gc->finder, gc->source, request->prefix);
        if (!out->gone)
            rc = finish_pass(survey, table, terms, out, err);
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
    *result = (struct pass_result){0};
}

int pass_tip_moved(struct gc *gc, const struct pass_result *last, bool *moved, struct err *err) {
    *moved = !last->table.recognised_only;
    if (!*moved || !last->tip)
        return 0;
    uint64_t sum = 0;
    if (last->outside_sum != 0 && sum_outside_references(gc, &sum, err) < 0)
        return -1;
    if (sum != last->outside_sum)
        return 0;
    return format_named(last->table.format)
        ->tip_moved(gc->source->store, STORE_BACKGROUND, last->table.root, last->tip, moved, err);
}
