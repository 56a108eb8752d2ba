#include "gc/report/inspect.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <sys/param.h>

int inspect_check_understood(const struct survey_table *table, struct err *err) {
    const char *name = rules_table_name(table->place.root);
    if (survey_understands(table))
        return 0;
    if (survey_refusal(table))
        return err_set(err, ERR_UNSUPPORTED, "the table %s is refused: %s", name,
                       survey_refusal(table));
    return err_set(err, ERR_UNSUPPORTED, "Tarn recognises the %s table %s, but does not read it",
                   table->place.format->name, name);
}

/* The history of a table that lacks files is what tells which version is still whole. */
static int check_readable(const struct survey_table *table, struct err *err) {
    return table->lacks_files && !table->read.table.refused ? 0
                                                            : inspect_check_understood(table, err);
}

static int use_record(struct survey *survey, struct survey_table *table, record_fn use,
                      void *context, struct err *err) {
    if (check_readable(table, err) < 0)
        return -1;
    struct record record;
    int rc = survey_open_record(survey, table, survey->terms.work, &table->read, &record, err);
    if (rc == 0)
        rc = check_readable(table, err);
    if (rc == 0)
        rc = use(context, survey, table, &record, err);
    if (record.db && record_check(&record, err) < 0)
        rc = -1;
    record_close(&record);
    return rc < 0 ? -1 : inventory_check(survey->inventory, err);
}

int inspect_record(struct survey *survey, const char *root, record_fn use, void *context,
                   struct err *err) {
    struct survey_table *table = survey_table_of(survey, root);
    if (!table || table->role != ROLE_OWNER || !text_equal(table->place.root, root))
        return err_set(err, ERR_NOT_FOUND,
                       "%s is not the root of a table; `tarn du` lists the tables under a folder",
                       rules_table_name(root));
    uint64_t damage = ref_index_damage_count(survey->gc->index);
    int rc = use_record(survey, table, use, context, err);
    if (rc < 0 && ref_index_damage_count(survey->gc->index) != damage)
        rc = use_record(survey, table, use, context, err);
    return rc;
}

static int compare_spans(const void *left, const void *right) {
    int64_t a = ((const struct gc_span *)left)->first;
    int64_t b = ((const struct gc_span *)right)->first;
    return (a > b) - (a < b);
}

void inspect_spans(const struct ref_group *refs, enum ref_kind last_kind, int64_t current,
                   struct version_spans *out) {
    if (refs->count > out->capacity) {
        out->capacity = refs->count;
        out->items = xrealloc(out->items, out->capacity * sizeof *out->items);
    }
    size_t count = 0;
    for (size_t i = 0; i < refs->count; i++) {
        const struct format_ref *ref = &refs->refs[i];
        struct gc_span span = {ref->first, MIN(ref->last, current)};
        if (!ref->tentative && ref->kind <= last_kind && span.first >= 0 && span.first <= span.last)
            out->items[count++] = span;
    }
    if (count > 1)
        qsort(out->items, count, sizeof *out->items, compare_spans);
    out->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct gc_span span = out->items[i];
        if (out->count > 0 && span.first - 1 <= out->items[out->count - 1].last)
            out->items[out->count - 1].last = MAX(out->items[out->count - 1].last, span.last);
        else
            out->items[out->count++] = span;
    }
}

bool inspect_in_gap(const struct format_table *table, int64_t version) {
    for (size_t i = 0; i < table->gap_count; i++)
        if (table->gaps[i].first <= version && version <= table->gaps[i].last)
            return true;
    return false;
}
