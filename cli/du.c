#include "cli/report.h"
#include "cli/target.h"
#include "gc/report/hidden.h"

#include <stdlib.h>
#include <string.h>

enum { BAR_WIDTH = 24 };

static const char *const marks[CLASS_COUNT] = {
    [CLASS_LIVE] = "█",        [CLASS_RETAINED] = "▓", [CLASS_PENDING] = "▒",
    [CLASS_RECLAIMABLE] = "░", [CLASS_METADATA] = "=", [CLASS_TRASH] = "x",
    [CLASS_UNMANAGED] = "·",
};

static struct gc_tally total_of(const struct gc_tally *classes) {
    struct gc_tally total = {0};
    for (int kind = 0; kind < CLASS_COUNT; kind++) {
        total.files += classes[kind].files;
        total.bytes += classes[kind].bytes;
    }
    return total;
}

/* Data that the current version does not read. */
static uint64_t waste_of(const struct gc_tally *classes) {
    return classes[CLASS_RETAINED].bytes + classes[CLASS_PENDING].bytes +
           classes[CLASS_RECLAIMABLE].bytes + classes[CLASS_TRASH].bytes;
}

static int compare_waste(const void *left, const void *right) {
    const struct gc_table_report *a = left, *b = right;
    uint64_t waste_a = waste_of(a->classes), waste_b = waste_of(b->classes);
    return waste_a != waste_b ? (waste_a < waste_b ? 1 : -1) : strcmp(a->root, b->root);
}

static json_t *json_with_usage(json_t *object, const struct gc_tally *classes) {
    json_t *by_name = json_object();
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        json_object_set_new(by_name, file_class_name(kind), json_tally(classes[kind]));
    json_object_set_new(object, "real_bytes", json_count(total_of(classes).bytes));
    json_object_set_new(object, "logical_bytes", json_count(classes[CLASS_LIVE].bytes));
    json_object_set_new(object, "classes", by_name);
    return object;
}

static json_t *json_could_free(const struct gc_tally *could_free) {
    json_t *object = json_object();
    for (int kind = RECLAIM_SNAPSHOTS; kind < RECLAIM_KINDS; kind++)
        json_object_set_new(object, reclaim_kind_name(kind), json_tally(could_free[kind]));
    return object;
}

static void print_json(const struct job *job, const struct gc_report *report,
                       const struct hidden_usage *hidden) {
    json_t *object = json_with_usage(json_object(), report->classes), *tables = json_array();
    for (size_t i = 0; i < report->table_count; i++) {
        const struct gc_table_report *table = &report->tables[i];
        json_t *item = json_with_usage(json_table(job, table), table->classes);
        json_object_set_new(item, "expirable", json_tally(table->expirable));
        json_object_set_new(item, "could_free", json_could_free(table->could_free));
        json_array_append_new(tables, item);
    }
    json_object_set_new(object, "tables", tables);
    json_object_set_new(object, "could_free", json_could_free(report->could_free));
    bool has_trash = report->classes[CLASS_TRASH].files > 0;
    json_object_set_new(object, "trash_expires_at",
                        json_time(has_trash ? report->trash_until_ms : GC_UNSET));
    json_object_set_new(object, "put_back", json_tally(report->put_back));
    json_object_set_new(object, "search", json_search(&report->search));
    json_object_set_new(object, "versioned", json_boolean(report->versioned));
    if (hidden)
        json_object_set_new(object, "hidden",
                            json_pack("{s:o, s:o, s:o}", "old_versions",
                                      json_tally(hidden->old_versions), "unfinished_uploads",
                                      json_tally(hidden->uploads), "delete_markers",
                                      json_count(hidden->delete_markers)));
    json_print(job->out, object);
}

static struct short_text format_share(uint64_t part, uint64_t whole) {
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.0f%%", whole ? 100 * (double)part / (double)whole : 0);
    return out;
}

static char *draw_bar(const struct gc_tally *classes) {
    uint64_t total = total_of(classes).bytes, so_far = 0;
    struct buf bar = {0};
    for (int kind = 0, drawn = 0; total > 0 && kind < CLASS_COUNT; kind++) {
        so_far += classes[kind].bytes;
        for (; drawn + 0.5 <= BAR_WIDTH * (double)so_far / (double)total; drawn++)
            buf_add_text(&bar, marks[kind]);
    }
    return buf_take(&bar);
}

static void print_tables(const struct job *job, const struct gc_report *report) {
    struct table rows = {.alignment = "llrrrrrl"};
    table_add(&rows, "TABLE", "FORMAT", "VERSION", "REAL", "LOGICAL", "RECLAIMABLE", "WASTE",
              "CLASSES");
    for (size_t i = 0; i < report->table_count; i++) {
        const struct gc_table_report *table = &report->tables[i];
        const struct gc_tally *classes = table->classes;
        char *label = job_table_label(job, table->root), *bar = draw_bar(classes);
        table_add(&rows, label, table->format, format_optional(table->version).text,
                  format_size(total_of(classes).bytes).text,
                  format_size(classes[CLASS_LIVE].bytes).text,
                  format_size(classes[CLASS_RECLAIMABLE].bytes).text,
                  format_share(waste_of(classes), total_of(classes).bytes).text, bar);
        free(bar);
        free(label);
    }
    table_print(&rows, job->out);
}

static void print_classes(const struct job *job, const struct gc_tally *classes) {
    struct gc_tally total = total_of(classes);
    struct table rows = {.alignment = "llrrr"};
    table_add(&rows, "", "CLASS", "FILES", "SIZE", "SHARE");
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        table_add(&rows, marks[kind], file_class_name(kind),
                  format_number(classes[kind].files).text, format_size(classes[kind].bytes).text,
                  format_share(classes[kind].bytes, total.bytes).text);
    table_print(&rows, job->out);
    fprintf(job->out, "\nReal size %s in %s; logical size %s.\n", format_size(total.bytes).text,
            format_files(total.files).text, format_size(classes[CLASS_LIVE].bytes).text);
}

static void print_trash(const struct job *job, const struct gc_report *report) {
    print_trash_held(job, report);
    if (report->put_back.files > 0)
        print_line(job->out, "A table needs %s from the trash; the next vacuum puts them back.",
                   format_tally(report->put_back).text);
}

static void print_text(const struct job *job, const struct gc_report *report,
                       const struct hidden_usage *hidden) {
    if (report->table_count > 0)
        print_tables(job, report);
    else
        print_line(job->out, "No table under %s.", job->target);
    fputc('\n', job->out);
    print_classes(job, report->classes);
    print_trash(job, report);
    if (hidden)
        print_line(
            job->out,
            "Not in any listing: %s in %s old object versions, %s in %s unfinished uploads, "
            "and %s delete markers.",
            format_size(hidden->old_versions.bytes).text,
            format_number(hidden->old_versions.files).text, format_size(hidden->uploads.bytes).text,
            format_number(hidden->uploads.files).text, format_number(hidden->delete_markers).text);
    for (size_t i = 0; i < report->table_count; i++) {
        const struct gc_table_report *table = &report->tables[i];
        char *label = job_table_label(job, table->root);
        if (table->expirable.files > 0)
            print_line(job->out, "Expiring the old snapshots of %s would free %s.", label,
                       format_tally(table->expirable).text);
        free(label);
    }
    print_remarks(job, report, job->out);
    print_search(&report->search, job->out);
}

static int measure(struct job *job, struct err *err) {
    struct gc_report report = {0};
    struct hidden_usage measured, *hidden = job->settings->hidden ? &measured : NULL;
    int rc = hidden ? hidden_measure(job->source->store, job->request.prefix, hidden, err) : 0;
    if (rc == 0)
        rc = gc_usage(job->gc, &job->request, &report, err);
    progress_clear(&job->progress);
    if (rc == 0 && report.table_count > 1)
        qsort(report.tables, report.table_count, sizeof *report.tables, compare_waste);
    if (rc == 0)
        (job->settings->json ? print_json : print_text)(job, &report, hidden);
    gc_report_free(&report);
    return rc;
}

const struct command du_command = {
    .name = "du",
    .usage = "TARGET",
    .summary = "real and logical usage, table by table",
    .description =
        "Finds the tables under TARGET and puts every object in one class. The real size "
        "is all of them, and the logical size is what the current versions read. Tables "
        "with the most waste (retained, pending, reclaimable and trash) come first. "
        "Nothing is deleted.",
    .groups = TABLE_COMMAND_GROUPS | ONLY_DU,
    .least_arguments = 1,
    .most_arguments = 1,
    .start = target_run,
    .work = measure,
};
