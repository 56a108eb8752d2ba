#include "gc/delete/undelete.h"

#include "cli/report.h"
#include "cli/target.h"

struct printer {
    struct job *job;
    bool started;
    struct gc_tally tallies[UNDELETE_FAILED + 1];
};

static const char *const outcomes[] = {
    [UNDELETE_LISTED] = "in trash",
    [UNDELETE_RESTORED] = "restored",
    [UNDELETE_EXISTS] = "exists",
    [UNDELETE_FAILED] = "failed",
};

/* The entries come before the totals, so that none has to be kept. */
static void print_json(struct printer *printer, const struct undelete_entry *entry) {
    const struct job *job = printer->job;
    fputs(printer->started ? ", " : "{\"entries\": [", job->out);
    json_write(job->out,
               json_pack("{s:o, s:o, s:o, s:o, s:s, s:o}", "path",
                         json_text(job_path(job, entry->key)), "bytes", json_count(entry->size),
                         "deleted_at", json_time(entry->deleted_ms), "expires_at",
                         json_time(entry->expires_ms), "outcome", outcomes[entry->outcome],
                         "reason", json_text(entry->reason)));
}

static void print_text(struct printer *printer, const struct undelete_entry *entry) {
    const struct job *job = printer->job;
    if (!printer->started)
        print_line(job->out, "%-20s  %-20s  %-8s  %10s  %s", "DELETED", "EXPIRES", "STATE", "SIZE",
                   "FILE");
    print_line(job->out, "%-20s  %-20s  %-8s  %10s  %s%s%s", format_time(entry->deleted_ms).text,
               format_time(entry->expires_ms).text, outcomes[entry->outcome],
               format_size(entry->size).text, job_path(job, entry->key), entry->reason ? ": " : "",
               entry->reason ? entry->reason : "");
}

static void print_entry(void *context, const struct undelete_entry *entry) {
    struct printer *printer = context;
    printer->tallies[entry->outcome].files++;
    printer->tallies[entry->outcome].bytes += entry->size;
    (printer->job->settings->json ? print_json : print_text)(printer, entry);
    printer->started = true;
}

static void print_totals(const struct printer *printer) {
    const struct job *job = printer->job;
    const struct settings *settings = job->settings;
    struct gc_tally total = printer->tallies[settings->list ? UNDELETE_LISTED : UNDELETE_RESTORED];
    uint64_t existing = printer->tallies[UNDELETE_EXISTS].files;
    if (settings->json) {
        fprintf(job->out,
                "%s], \"files\": %ju, \"bytes\": %ju, \"existing\": %ju, \"failed\": %ju}\n",
                printer->started ? "" : "{\"entries\": [", (uintmax_t)total.files,
                (uintmax_t)total.bytes, (uintmax_t)existing,
                (uintmax_t)printer->tallies[UNDELETE_FAILED].files);
    } else if (!printer->started) {
        print_line(job->out, "The trash under %s has nothing to bring back.", job->target);
    } else if (settings->list) {
        print_line(job->out, "In the trash: %s.", format_tally(total).text);
    } else {
        print_line(job->out, "Restored %s.", format_tally(total).text);
        if (total.files > 0 && settings->hold_ms > 0)
            print_line(job->out, "No reaper takes them for %s.",
                       format_duration(settings->hold_ms).text);
        if (existing > 0)
            print_line(job->out, "Left %s alone: the key is taken.", format_files(existing).text);
    }
}

static int undelete(struct job *job, struct err *err) {
    const struct settings *settings = job->settings;
    if (job->daemon && job->daemon->options.fs.read_only && !settings->list)
        return err_set(err, ERR_USAGE, "the mount is read-only; add --list, or name its source");
    struct undelete_options options = {
        .list_only = settings->list,
        .since_ms = settings->since_ms,
        .for_version = settings->for_version,
        .hold_ms = settings->hold_ms,
    };
    /* The lines that it prints show the progress. */
    job->progress.terminal = NULL;
    struct printer printer = {.job = job};
    int rc = undelete_run(job->gc, &job->request, &options, print_entry, &printer, err);
    if (rc == 0 || printer.started)
        print_totals(&printer);
    return rc;
}

const struct command undelete_command = {
    .name = "undelete",
    .usage = "TARGET",
    .summary = "bring back what a vacuum put in the trash",
    .description =
        "Restores what the last pass deleted from each table under TARGET. It "
        "needs only the bucket, so it works from any host. It never overwrites an object, "
        "and it leaves a hold that every reaper obeys.",
    .groups = TABLE_COMMAND_GROUPS | ONLY_UNDELETE,
    .least_arguments = 1,
    .most_arguments = 1,
    .start = target_run,
    .work = undelete,
};
