#include "gc/delete/audit_log.h"

#include "base/mem.h"
#include "cli/folders.h"
#include "cli/report.h"
#include "cli/target.h"
#include "gc/gc.h"

#include <stdlib.h>
#include <string.h>

struct printer {
    const struct job *job;
    struct json_stream stream;
    uint64_t count;
};

static void print_json(void *context, const struct audit_entry *entry) {
    struct printer *printer = context;
    char *table = xstrndup(entry->table, *entry->table ? strlen(entry->table) - 1 : 0);
    json_stream_add(&printer->stream,
                    json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "time", json_time(entry->time_ms),
                              "path", json_text(entry->key), "table", json_text(table), "bytes",
                              json_count(entry->size), "outcome", json_text(entry->outcome),
                              "reason", json_text(entry->reason)));
    free(table);
}

static void print_text(void *context, const struct audit_entry *entry) {
    struct printer *printer = context;
    FILE *out = printer->job->out;
    if (printer->count++ == 0)
        print_line(out, "%-20s  %-8s  %10s  %s", "TIME", "OUTCOME", "SIZE", "FILE (REASON)");
    print_line(out, "%-20s  %-8s  %10s  %s (%s)", format_time(entry->time_ms).text, entry->outcome,
               format_size(entry->size).text, entry->key, entry->reason);
}

static int show_audit(struct job *job, struct err *err) {
    bool json = job->settings->json;
    struct printer printer = {.job = job};
    if (json)
        printer.stream = json_stream_open(job->out, json_object(), "entries");
    const struct store *store = job->source->store;
    struct strings folders = {0};
    /* Each directory has a state folder of its own, and /lake's holds entries for /lake/events. */
    if (store->caps.folder && !job->settings->state_dir)
        list_state_folders(&folders);
    if (!strings_contain(&folders, gc_state_dir(job->gc)))
        strings_add(&folders, gc_state_dir(job->gc));
    char *address = xasprintf("%s/%s", store->url, job->request.prefix);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < folders.count; i++)
        rc = audit_read(folders.items[i], address, job->settings->since_ms,
                        json ? print_json : print_text, &printer, err);
    free(address);
    strings_free(&folders);
    if (rc < 0)
        return -1;
    if (json)
        json_stream_close(&printer.stream);
    else if (printer.count == 0)
        print_line(job->out, "This host's audit log has nothing under %s.", job->target);
    return EXIT_DONE;
}

const struct command audit_command = {
    .name = "audit",
    .usage = "TARGET",
    .summary = "what was deleted, when and why",
    .description =
        "Prints the audit log's entries for the files under TARGET, oldest first. The log "
        "is in the state folder, so it holds what this host deleted.",
    .groups = (TABLE_COMMAND_GROUPS & ~GROUP_RETENTION) | ONLY_AUDIT,
    .least_arguments = 1,
    .most_arguments = 1,
    .reads_no_table = true,
    .start = target_run,
    .work = show_audit,
};
