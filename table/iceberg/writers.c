/* Works out when the table's writers last committed, so that a file whose commit is still to come
 * is not taken for an orphan. */
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FLINK_JOB_LENGTH = 32 };

/* A streaming job. One that is started again under a new id counts as a second. */
struct sink {
    UT_hash_handle hh;
    const struct snapshot *latest;
    char name[];
};

static int64_t remembered_until(int64_t time_ms) {
    return MIN(time_ms, FORMAT_OPEN - SINK_PATIENCE_MS) + SINK_PATIENCE_MS;
}

/* A commit that may have failed counts only for want of a better one. */
static bool is_later(const struct snapshot *a, const struct snapshot *b) {
    return a->need.committed == b->need.committed ? a->time_ms > b->time_ms : a->need.committed;
}

/* Once its snapshots are expired, only an old metadata file shows that the sink exists. */
static void report_sink(struct table *table, const struct snapshot *latest) {
    *ARRAY_ADD(table->out->sinks_ms, table->out->sink_count) = latest->time_ms;
    if (!latest->need.listed)
        table->scan->sink->reference(
            table->scan, &(struct format_ref){
                             .name = latest->listed_by->object->key,
                             .kind = REF_METADATA,
                             .first = FORMAT_UNSET,
                             .last = FORMAT_UNSET,
                             .dropped_ms = remembered_until(latest->time_ms),
                             .tentative = true,
                             .reason = "it is the last record of a streaming job that may resume",
                         });
}

/* For each checkpoint, Flink lists the files that it will commit in a manifest that is named
 * JOB-OPERATOR-SUBTASK-ATTEMPT-CHECKPOINT-COUNT.avro, and removes that after the commit. */
static bool awaits_commit(struct sink *sinks, const struct object *object) {
    const char *name = key_name(object->key);
    if (strspn(name, "0123456789abcdef") != FLINK_JOB_LENGTH ||
        fnmatch("-*[0-9]-[0-9]*-[0-9]*-[0-9]*.avro", name + FLINK_JOB_LENGTH, 0) != 0)
        return false;
    struct sink *sink;
    HASH_FIND(hh, sinks, name, FLINK_JOB_LENGTH, sink);
    /* The commit of one checkpoint can come after the next has begun. */
    return !sink || !sink->latest->need.committed ||
           sink->latest->time_ms - HOUR_MS <= object->mtime_ms;
}

static void add_checkpoint(struct table *table, const struct object *manifest) {
    struct snapshot *snapshot = table_snapshot(table, manifest->key);
    snapshot->checkpoint = manifest;
    snapshot->need.dropped_ms = remembered_until(manifest->mtime_ms);
}

void table_weigh_writers(struct table *table) {
    struct sink *sinks = NULL, *sink;
    bool exported = iceberg_is_export(table->metadata[0].number);
    for (const struct snapshot *at = table->snapshots; at; at = at->hh.next) {
        if (at->adds_data && at->need.committed && !exported)
            table->out->written_ms = MAX(table->out->written_ms, at->time_ms);
        if (!at->sink)
            continue;
        HASH_FIND_OR_ADD(sinks, at->sink, sink);
        if (!sink->latest || is_later(at, sink->latest))
            sink->latest = at;
    }
    for (sink = sinks; sink; sink = sink->hh.next)
        report_sink(table, sink->latest);
    if (!table->scan->options.any_orphan) {
        for (size_t i = 0; i < table->folder.count; i++)
            if (awaits_commit(sinks, &table->folder.objects[i]))
                add_checkpoint(table, &table->folder.objects[i]);
    } else if (sinks) {
        strings_add(
            &table->out->notes,
            "a streaming job such as Flink writes here, and --orphans any takes the files "
            "that only its checkpoint names unless --orphan-age outlasts its longest pause");
    }
    HASH_FREE_ALL(sinks, free);
}
