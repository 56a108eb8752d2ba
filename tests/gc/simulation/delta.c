/* tests/gc/simulation/delta.c: writes Delta tables, with V2 checkpoints in JSON. */
#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/model.h"

#include <inttypes.h>
#include <sys/param.h>

#define LOG_NAME "%s_delta_log/%020zu"

struct delta {
    struct sim_uuid id;
    size_t checkpoint; /* the newest one's version, or 0 */
    int64_t sink_batches, sink_ms;
    int64_t log_retention_ms;
    int64_t added_ms[SIM_SET_SIZE];      /* each file's modificationTime */
    int64_t removed_ms[SIM_SET_SIZE];    /* each tombstone's deletionTimestamp, or 0 */
    size_t version_of[SIM_SET_SIZE];     /* of each of `numbered` */
    struct sim_set commits, checkpoints; /* those that are left */
    struct sim_set numbered;             /* every commit, checkpoint and draft */
};

static void add_header(struct buf *out, const struct sim_table *table) {
    const struct delta *delta = table->state;
    buf_add_text(out, "{\"protocol\":{\"minReaderVersion\":3,\"minWriterVersion\":7,"
                      "\"readerFeatures\":[\"v2Checkpoint\"],"
                      "\"writerFeatures\":[\"v2Checkpoint\"]}}\n");
    buf_printf(out,
               "{\"metaData\":{\"id\":\"%s\",\"format\":{\"provider\":\"parquet\"},"
               "\"schemaString\":\"{\\\"type\\\":\\\"struct\\\",\\\"fields\\\":[{\\\"name\\\":"
               "\\\"day\\\",\\\"type\\\":\\\"long\\\",\\\"nullable\\\":true,\\\"metadata\\\":{}}]}"
               "\",\"partitionColumns\":[%s],\"configuration\":{",
               delta->id.text, table->partitioned ? "\"day\"" : "");
    if (delta->log_retention_ms != 30 * DAY_MS)
        buf_printf(out, "\"delta.logRetentionDuration\":\"interval %" PRId64 " hours\"%s",
                   delta->log_retention_ms / HOUR_MS,
                   table->own_retention_ms != 7 * DAY_MS ? "," : "");
    if (table->own_retention_ms != 7 * DAY_MS)
        buf_printf(out, "\"delta.deletedFileRetentionDuration\":\"interval %" PRId64 " hours\"",
                   table->own_retention_ms / HOUR_MS);
    buf_add_text(out, "}}}\n");
}

static void begin_action(struct buf *out, const char *action, const struct sim_table *table,
                         const struct sim_file *file, bool data_change) {
    const char *path = file->owner == table ? text_after(file->key, table->root) : NULL;
    buf_printf(out, "{\"%s\":{\"path\":\"%s%s\",\"size\":%zu,\"dataChange\":%s,", action,
               path ? "" : SIM_URL "/", path ? path : file->key, file->content.length,
               data_change ? "true" : "false");
}

static void add_add(struct buf *out, const struct sim_table *table, const struct sim_file *file,
                    bool data_change) {
    const struct delta *delta = table->state;
    begin_action(out, "add", table, file, data_change);
    buf_printf(out, "\"partitionValues\":{},\"modificationTime\":%" PRId64 "}}\n",
               delta->added_ms[file->id] ? delta->added_ms[file->id] : file->mtime_ms);
}

static void add_remove(struct buf *out, const struct sim_table *table, const struct sim_file *file,
                       bool data_change, int64_t at_ms) {
    begin_action(out, "remove", table, file, data_change);
    buf_printf(out, "\"deletionTimestamp\":%" PRId64 "}}\n", at_ms);
}

static void add_txn(struct buf *out, int64_t batch, int64_t at_ms) {
    buf_printf(
        out, "{\"txn\":{\"appId\":\"sink\",\"version\":%" PRId64 ",\"lastUpdated\":%" PRId64 "}}\n",
        batch, at_ms);
}

/* A removal bears the time at which its job began, which can be days before the commit. */
static struct buf commit_text(struct sim *sim, const struct sim_table *table,
                              const struct sim_change *change) {
    static const char *const operations[] = {[SIM_APPEND] = "WRITE",
                                             [SIM_OVERWRITE] = "MERGE",
                                             [SIM_COMPACT] = "OPTIMIZE",
                                             [SIM_RESTORE] = "RESTORE",
                                             [SIM_ADOPT] = "CLONE"};
    const struct delta *delta = table->state;
    struct buf text = {0};
    buf_printf(&text, "{\"commitInfo\":{\"timestamp\":%" PRId64 ",\"operation\":\"%s\"}}\n",
               sim->now_ms, change->by_sink ? "STREAMING UPDATE" : operations[change->operation]);
    if (change->by_sink)
        add_txn(&text, delta->sink_batches + 1, sim->now_ms);
    bool data_change = change->operation != SIM_COMPACT;
    SIM_EACH (id, &change->removed)
        add_remove(&text, table, sim->files[id], data_change, change->begun_ms);
    SIM_EACH (id, &change->added)
        add_add(&text, table, sim->files[id], data_change);
    return text;
}

static void note_in_log(struct sim_table *table, const struct sim_file *file, size_t version) {
    struct delta *delta = table->state;
    delta->version_of[file->id] = version;
    sim_add(&delta->numbered, file->id);
}

static void write_commit(struct sim *sim, struct sim_table *table, struct buf *text,
                         const struct sim_set *live) {
    struct delta *delta = table->state;
    const struct sim_file *file =
        sim_write(sim, table, SIM_LOG, text, LOG_NAME ".json", table->root, table->version_count);
    note_in_log(table, file, table->version_count);
    sim_add(&delta->commits, file->id);
    sim_add_version(sim, table, live, NULL);
}

static void create(struct sim *sim, struct sim_table *table) {
    static const int64_t retentions[] = {7 * DAY_MS, 7 * DAY_MS, HOUR_MS, 2 * DAY_MS, 14 * DAY_MS};
    table->own_retention_ms = SIM_CHOOSE(sim, retentions);
    struct delta *delta = table->state = xcalloc(1, sizeof *delta);
    delta->id = sim_uuid(sim);
    delta->log_retention_ms = (sim_one_in(sim, 2) ? 30 : 3) * DAY_MS;
    struct buf text = {0};
    buf_printf(&text,
               "{\"commitInfo\":{\"timestamp\":%" PRId64 ",\"operation\":\"CREATE TABLE\"}}\n",
               sim->now_ms);
    add_header(&text, table);
    write_commit(sim, table, &text, &(struct sim_set){0});
}

static struct sim_file *write_data(struct sim *sim, struct sim_table *table) {
    static const char *const folders[] = {"day=1/", "day=2/"};
    const char *folder = table->partitioned ? SIM_CHOOSE(sim, folders) : "";
    return sim_write(sim, table, SIM_DATA, NULL, "%s%spart-00000-%s-c000.snappy.parquet",
                     table->root, folder, sim_uuid(sim).text);
}

static void draft(struct sim *sim, struct sim_table *table, const struct sim_change *change) {
    struct buf text = commit_text(sim, table, change);
    const struct sim_file *file =
        sim_write(sim, table, SIM_LOG, &text, "%s_delta_log/.tmp/%020zu.json.%s", table->root,
                  table->version_count, sim_uuid(sim).text);
    note_in_log(table, file, table->version_count);
}

static void commit(struct sim *sim, struct sim_table *table, const struct sim_change *change,
                   const struct sim_set *live) {
    struct delta *delta = table->state;
    struct buf text = commit_text(sim, table, change);
    if (change->by_sink) {
        delta->sink_batches++;
        delta->sink_ms = sim->now_ms;
    }
    SIM_EACH (id, &change->removed)
        delta->removed_ms[id] = change->begun_ms;
    SIM_EACH (id, &change->added) {
        delta->removed_ms[id] = 0;
        if (!delta->added_ms[id])
            delta->added_ms[id] = sim->files[id]->mtime_ms;
    }
    write_commit(sim, table, &text, live);
}

static void write_checkpoint(struct sim *sim, struct sim_table *table) {
    struct delta *delta = table->state;
    delta->checkpoint = table->version_count - 1;
    struct buf text = {0};
    buf_printf(&text, "{\"checkpointMetadata\":{\"version\":%zu}}\n", delta->checkpoint);
    add_header(&text, table);
    if (delta->sink_batches > 0)
        add_txn(&text, delta->sink_batches, delta->sink_ms);
    struct sim_set live = sim_live(table);
    for (int id = 0; id < sim->file_count; id++) {
        if (sim_has(&live, id))
            add_add(&text, table, sim->files[id], false);
        else if (delta->removed_ms[id] > sim->now_ms - table->retention_ms)
            add_remove(&text, table, sim->files[id], false, delta->removed_ms[id]);
    }
    const struct sim_file *file =
        sim_write(sim, table, SIM_LOG, &text, LOG_NAME ".checkpoint.%s.json", table->root,
                  delta->checkpoint, sim_uuid(sim).text);
    note_in_log(table, file, delta->checkpoint);
    sim_add(&delta->checkpoints, file->id);
    buf_printf(&text, "{\"version\":%zu}\n", delta->checkpoint);
    sim_write(sim, table, SIM_LOG, &text, "%s_delta_log/_last_checkpoint", table->root);
}

/* The log may start at a checkpoint once every version before that is past its grace period. */
static void clean_log(struct sim *sim, struct sim_table *table) {
    struct delta *delta = table->state;
    size_t start = 0;
    SIM_EACH (id, &delta->checkpoints)
        if (table->versions[delta->version_of[id]].begun_ms < sim->now_ms - table->retention_ms)
            start = delta->version_of[id];
    struct sim_set log = delta->commits;
    sim_add_all(&log, &delta->checkpoints);
    SIM_EACH (id, &log) {
        if (delta->version_of[id] >= start)
            continue;
        sim_withdraw(sim, sim->files[id]);
        sim_remove(&delta->commits, id);
        sim_remove(&delta->checkpoints, id);
        table->forgot_ms = sim->now_ms;
    }
    sim_tell(sim, "%s has a checkpoint of version %zu, and its log starts at %zu", table->root,
             delta->checkpoint, start);
}

static void tidy(struct sim *sim, struct sim_table *table) {
    const struct delta *delta = table->state;
    if (delta->checkpoint < table->version_count - 1)
        write_checkpoint(sim, table);
    if (!sim->may_shorten || sim_one_in(sim, 3))
        clean_log(sim, table);
}

/* A file may go if a later checkpoint is there, whose version is older than both retentions. */
static const char *take_from_log(struct sim *sim, struct sim_table *table, struct sim_file *file) {
    struct delta *delta = table->state;
    if (!sim_has(&delta->numbered, file->id))
        return "it belongs to no version";
    bool covered = false;
    SIM_EACH (id, &delta->checkpoints)
        covered |= delta->version_of[id] > delta->version_of[file->id] &&
                   table->versions[delta->version_of[id]].begun_ms <
                       sim->now_ms - MAX(delta->log_retention_ms, table->retention_ms);
    if (!covered)
        return "a version within the log's retention needs it";
    sim_remove(&delta->commits, file->id);
    sim_remove(&delta->checkpoints, file->id);
    table->forgot_ms = sim->now_ms;
    return NULL;
}

static void damage(struct sim *sim, struct sim_table *table, bool legible) {
    const struct delta *delta = table->state;
    struct sim_set uncovered = {0};
    SIM_EACH (id, &delta->commits)
        if (delta->version_of[id] > delta->checkpoint)
            sim_add(&uncovered, id);
    int id = sim_pick(sim, &uncovered);
    if (id < 0)
        return;
    const struct sim_file *file = sim->files[id];
    struct buf text = {0};
    switch (sim_below(sim, legible ? 2 : 4)) {
    case 0:
        buf_printf(&text, "{\"commitInfo\":{\"timest\n%s", file->content.data);
        sim_damage(sim, table, file->key, &text);
        break;
    case 1:
        buf_printf(&text,
                   "%s{\"protocol\":{\"minReaderVersion\":3,\"minWriterVersion\":7,"
                   "\"readerFeatures\":[\"unheardOf\"],\"writerFeatures\":[\"unheardOf\"]}}\n",
                   file->content.data);
        sim_damage(sim, table, file->key, &text);
        break;
    case 2:
        sim_cut(sim, table, file, 10);
        break;
    default: /* without its newest commit, a log is whole */
        if (delta->version_of[id] < table->version_count - 1)
            sim_damage(sim, table, file->key, NULL);
    }
}

const struct sim_format sim_delta = {.name = "Delta",
                                     .trash_ms = 7 * DAY_MS,
                                     .by_paths = true,
                                     .create = create,
                                     .write_data = write_data,
                                     .draft = draft,
                                     .commit = commit,
                                     .tidy = tidy,
                                     .take_from_log = take_from_log,
                                     .damage = damage};
