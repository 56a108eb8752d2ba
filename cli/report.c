#include "cli/report.h"

#include <inttypes.h>
#include <stdlib.h>

json_t *json_tally(struct gc_tally tally) {
    return json_pack("{s:o, s:o}", "files", json_count(tally.files), "bytes",
                     json_count(tally.bytes));
}

json_t *json_table(const struct job *job, const struct gc_table_report *table) {
    char *path = job_table_path(job, table->root);
    json_t *notes = json_array();
    for (size_t i = 0; i < table->notes.count; i++)
        json_array_append_new(notes, json_text(table->notes.items[i]));
    json_t *waiting = json_tally(table->waiting);
    json_object_set_new(waiting, "first_due", json_time(table->next_due_ms));
    json_object_set_new(waiting, "last_due", json_time(table->last_due_ms));
    json_t *object =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "path", json_text(path), "format",
                  json_text(table->format), "version", json_optional(table->version), "refused",
                  json_text(table->refused), "oldest_kept_version",
                  json_optional(table->oldest_kept_version), "notes", notes, "waiting", waiting);
    free(path);
    return object;
}

struct tally_text format_tally(struct gc_tally tally) {
    struct tally_text out;
    snprintf(out.text, sizeof out.text, "%s, %s", format_files(tally.files).text,
             format_size(tally.bytes).text);
    return out;
}

struct short_text format_optional(int64_t version) {
    struct short_text out = {"-"};
    if (version != GC_UNSET)
        snprintf(out.text, sizeof out.text, "%" PRId64, version);
    return out;
}

void print_remarks(const struct job *job, const struct gc_report *report, FILE *out) {
    for (size_t i = 0; i < report->table_count; i++) {
        const struct gc_table_report *table = &report->tables[i];
        char *label = job_table_label(job, table->root);
        const char *name = *job_path(job, table->root) ? label : job->target;
        if (table->refused)
            print_line(out, "Refused %s: %s", name, table->refused);
        for (size_t j = 0; j < table->notes.count; j++)
            print_line(out, "Note on %s: %s", name, table->notes.items[j]);
        free(label);
    }
    if (report->versioned)
        print_line(
            out, "The bucket is versioned: deleting frees nothing until its old versions expire.");
}
