#include "base/mem.h"
#include "cli/report.h"
#include "cli/target.h"

#include <inttypes.h>
#include <stdlib.h>

/* `cached` is NULL outside a mount. */
static void print_json(const struct job *job, const struct gc_explanation *why, const char *table,
                       const struct cache_explanation *cached) {
    json_t *spans = json_array();
    for (size_t i = 0; i < why->span_count; i++)
        json_array_append_new(spans,
                              json_pack("{s:I, s:I}", "first", (json_int_t)why->spans[i].first,
                                        "last", (json_int_t)why->spans[i].last));
    json_t *cache =
        !cached ? json_null()
                : json_pack("{s:o, s:o, s:o, s:o, s:o}", "cached_bytes",
                            json_count(cached->cached_bytes), "memory_bytes",
                            json_count(cached->memory_bytes), "disk_bytes",
                            json_count(cached->disk_bytes), "admission",
                            json_text(cached->decision), "reason", json_text(cached->reason));
    json_print(job->out,
               json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "path", json_text(job->target),
                         "class", file_class_name(why->class), "reason", json_text(why->reason),
                         "reclaimable_at", json_time(why->reclaimable_at_ms), "bytes",
                         json_count(why->object.size), "table", json_text(table), "versions", spans,
                         "cache", cache));
}

static char *list_spans(const struct gc_explanation *why) {
    struct buf text = {0};
    for (size_t i = 0; i < why->span_count; i++) {
        buf_printf(&text, "%s%" PRId64, i > 0 ? ", " : "", why->spans[i].first);
        if (why->spans[i].last != why->spans[i].first)
            buf_printf(&text, " to %" PRId64, why->spans[i].last);
    }
    return why->span_count > 0 ? buf_take(&text) : xstrdup("none");
}

static void print_text(const struct job *job, const struct gc_explanation *why, const char *table,
                       const struct cache_explanation *cached) {
    FILE *out = job->out;
    print_line(out, "File       %s", job->target);
    print_line(out, "Size       %s, modified %s", format_size(why->object.size).text,
               format_time(why->object.mtime_ms).text);
    print_line(out, "Class      %s: %s", file_class_name(why->class), why->reason);
    if (table) {
        char *spans = list_spans(why);
        print_line(out, "Table      %s", table);
        print_line(out, "Versions   %s", spans);
        free(spans);
    }
    if (why->reclaimable_at_ms != GC_UNSET)
        print_line(out, "May go     from %s", format_time(why->reclaimable_at_ms).text);
    if (cached)
        print_line(out, "Cached     %s (%s in memory, %s on disk)",
                   format_size(cached->cached_bytes).text, format_size(cached->memory_bytes).text,
                   format_size(cached->disk_bytes).text);
    if (cached && cached->decision)
        print_line(out, "Admission  %s: %s", cached->decision, cached->reason);
}

static int explain(struct job *job, struct err *err) {
    struct gc_explanation why = {0};
    int rc = gc_why(job->gc, job->request.policy, job->keys->items[0], &why, err);
    if (rc == 0) {
        struct cache_explanation cached;
        if (job->daemon)
            cache_explain(job->daemon->parts.cache, &why.object, &cached);
        char *table = why.table ? xasprintf("%s/%s", job->source->store->url, why.table) : NULL;
        (job->settings->json ? print_json : print_text)(job, &why, table,
                                                        job->daemon ? &cached : NULL);
        free(table);
    }
    gc_explanation_free(&why);
    return rc;
}

const struct command why_command = {
    .name = "why",
    .usage = "FILE",
    .summary = "a file's class, the versions that reference it, and when it may go",
    .description =
        "Explains why FILE is kept, or why it may be deleted. For a file in a mount it also "
        "says how much of it is cached, and why the cache last took it or did not.",
    .groups = TABLE_COMMAND_GROUPS,
    .least_arguments = 1,
    .most_arguments = 1,
    .takes_file = true,
    .start = target_run,
    .work = explain,
};
