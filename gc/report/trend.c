#include "gc/report/trend.h"

#include "base/mem.h"
#include "gc/report/inspect.h"

#include <stdlib.h>
#include <sys/param.h>

/* Takes the first version, and the last one in each of TREND_POINTS - 1 equal stretches of time.
 * Writers' clocks differ, so a time that goes backwards counts as the one before it. */
static size_t choose_versions(const struct record_versions *versions, int64_t *chosen,
                              struct gc_trend_point *points) {
    int64_t first_ms = 0, last_ms = 0;
    for (size_t i = 0; i < versions->count; i++) {
        last_ms = MAX(last_ms, versions->items[i].time_ms);
        first_ms = first_ms ? first_ms : last_ms;
    }
    int64_t stretch_ms = (last_ms - first_ms) / (TREND_POINTS - 1) + 1, time_ms = 0;
    size_t count = 0;
    for (size_t i = 0; i < versions->count; i++) {
        time_ms = MAX(time_ms, versions->items[i].time_ms);
        if (time_ms == 0)
            continue;
        if (versions->count > TREND_POINTS && count > 1 &&
            (points[count - 1].time_ms - first_ms) / stretch_ms ==
                (time_ms - first_ms) / stretch_ms)
            count--;
        chosen[count] = versions->items[i].version;
        points[count++] = (struct gc_trend_point){.time_ms = time_ms};
    }
    return count;
}

static void add_file(struct survey *survey, const struct ref_group *refs,
                     const struct version_spans *spans, const int64_t *chosen,
                     struct gc_table_report *out) {
    uint64_t size = 0;
    for (size_t i = 0; i < refs->count; i++)
        size = MAX(size, refs->refs[i].size);
    struct object object;
    bool stored = inventory_find(survey->inventory, buf_text(&refs->name), &object);
    if (stored) {
        size = object.size;
        object_free(&object);
    }
    for (size_t i = 0, span = 0; i < out->trend_count; i++) {
        while (span < spans->count && spans->items[span].last < chosen[i])
            span++;
        if (span < spans->count && spans->items[span].first <= chosen[i])
            out->trend[i].live_bytes += size;
        else if (stored && span > 0)
            out->trend[i].dropped_bytes += size;
    }
}

static int fill_trend(void *context, struct survey *survey, const struct survey_table *table,
                      struct record *record, struct err *err) {
    (void)err;
    struct gc_table_report *out = context;
    const struct format_table *read = &table->read.table;
    struct record_versions versions;
    record_versions(record, read->first_version, read->version, &versions);
    int64_t chosen[TREND_POINTS] = {0};
    out->trend = xrealloc(out->trend, MIN(versions.count + 1, TREND_POINTS) * sizeof *out->trend);
    out->trend_count = choose_versions(&versions, chosen, out->trend);
    record_versions_free(&versions);

    struct version_spans spans = {0};
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_ALL, NULL);
    while (ref_cursor_next(&cursor)) {
        inspect_spans(&cursor.group, REF_DELETES, read->version, &spans);
        if (spans.count > 0)
            add_file(survey, &cursor.group, &spans, chosen, out);
    }
    ref_cursor_close(&cursor);
    free(spans.items);
    return 0;
}

int trends_fill(struct survey *survey, struct gc_report *report, struct err *err) {
    for (size_t i = 0; i < report->table_count; i++) {
        struct gc_table_report *table = &report->tables[i];
        if (work_step(survey->terms.work, "drawing", i, report->table_count, err) < 0)
            return -1;
        if (inspect_record(survey, table->root, fill_trend, table, err) < 0 &&
            err->code != ERR_UNSUPPORTED)
            return -1;
    }
    return 0;
}
