/* gc/plan/summary.c: adds up the reports of a survey's tables. */
#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/plan/survey.h"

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
    for (int kind = 0; kind < RECLAIM_KINDS; kind++)
        tally_add(&out->could_free[kind], report->could_free[kind]);
    out->waste_bytes += report->waste_bytes;
    gc_unmanaged_add(&out->unmanaged, &report->unmanaged);
    tally_add(&out->deleted, report->deleted);
    tally_add(&out->trashed, report->trashed);
    tally_add(&out->put_back, report->put_back);
    out->trashed_until_ms = MAX(out->trashed_until_ms, report->trashed_until_ms);
}

static void add_leftover(struct gc_report *out, const struct survey_table *table) {
    add_to_totals(out, &table->report);
    for (size_t i = 0; i < table->report.notes.count; i++)
        strings_adopt(&out->notes,
                      xasprintf(table->role == ROLE_JOB ? "the temporary files in %s: %s"
                                                        : "the trash of the dropped table %s: %s",
                                rules_table_name(table->home), table->report.notes.items[i]));
}

void survey_summarise(struct survey *survey, const char *prefix, struct gc_report *out) {
    const struct survey_table *above = survey_table_of(survey, prefix);
    add_to_totals(out, &survey->unowned);
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (survey_is_leftover(table) && text_starts_with(table->place.root, prefix))
            add_leftover(out, table);
        if (table->role != ROLE_OWNER || table->successor ||
            (table != above && !text_starts_with(table->place.root, prefix)))
            continue;
        add_to_totals(out, &table->report);
        *ARRAY_ADD(out->tables, out->table_count) = table->report;
        table->report = (struct gc_table_report){0};
    }
    tally_add(&out->could_free[RECLAIM_UPLOADS], survey->unowned_uploads);
    if (survey->upload_trouble)
        strings_adopt(&out->notes, xasprintf("uploads: %s", survey->upload_trouble));
    out->trash_until_ms = survey->trash_until_ms;
    out->search = survey->search.report;
    survey->search.report = (struct gc_search){0};
    out->versioned = keeps_old_versions(survey);
}
