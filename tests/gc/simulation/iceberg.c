/* tests/gc/simulation/iceberg.c: writes Iceberg tables. A version is one metadata file. */
#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/model.h"
#include "tests/gc/simulation/wire.h"

#include <inttypes.h>
#include <jansson.h>

enum { MAX_SNAPSHOTS = 12, MAX_LOG = 4 };

#define FIELD(id, name, type) "{\"field-id\":" #id ",\"name\":\"" name "\",\"type\":" type "}"
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"

/* clang-format off */
static const char list_schema[] = RECORD("manifest_file",
    FIELD(500, "manifest_path", "\"string\"") ","
    FIELD(501, "manifest_length", "\"long\"") ","
    FIELD(504, "added_files_count", "\"int\"") ","
    FIELD(505, "existing_files_count", "\"int\"") ","
    FIELD(506, "deleted_files_count", "\"int\""));
static const char entry_schema[] = RECORD("manifest_entry",
    FIELD(0, "status", "\"int\"") ","
    FIELD(2, "data_file", RECORD("r2",
        FIELD(134, "content", "\"int\"") ","
        FIELD(100, "file_path", "\"string\"") ","
        FIELD(104, "file_size_in_bytes", "\"long\""))));
/* clang-format on */

enum status { EXISTING, ADDED, DELETED, STATUSES };

struct snapshot {
    int64_t id, parent_id, time_ms;
    const char *operation;
    int added, deleted;
    bool by_sink;
    const struct sim_file *list;
    struct sim_set manifests, live;
};

struct iceberg {
    struct sim_uuid id;
    struct snapshot snapshots[MAX_SNAPSHOTS + 1]; /* those that are listed, oldest first */
    size_t snapshot_count;
    int64_t last_id, current_id, sink_id;
    struct sim_file *log[MAX_LOG + 2]; /* the metadata log, and then the current file */
    size_t log_count, log_limit;
    bool deletes_after_commit;
    int entries[SIM_SET_SIZE][STATUSES]; /* of each manifest */
};

static const struct snapshot *find_snapshot(const struct iceberg *iceberg, int64_t id) {
    for (size_t i = 0; i < iceberg->snapshot_count; i++)
        if (iceberg->snapshots[i].id == id)
            return &iceberg->snapshots[i];
    return NULL;
}

static const struct snapshot *current_snapshot(const struct iceberg *iceberg) {
    return find_snapshot(iceberg, iceberg->current_id);
}

static void add_address(struct buf *row, const struct sim_file *file) {
    char *address = xasprintf(SIM_URL "/%s", file->key);
    sim_avro_text(row, address);
    free(address);
    sim_avro_number(row, (int64_t)file->content.length);
}

static struct sim_file *write_manifest(struct sim *sim, struct sim_table *table,
                                       const struct sim_set files[STATUSES]) {
    struct buf content = {0}, row = {0};
    sim_avro_begin(&content, entry_schema);
    for (int status = DELETED; status >= EXISTING; status--)
        SIM_EACH (id, &files[status]) {
            sim_avro_number(&row, status);
            sim_avro_number(&row, 0);
            add_address(&row, sim->files[id]);
            sim_avro_block(&content, &row);
        }
    struct sim_file *file = sim_write(sim, table, SIM_METADATA, &content, "%smetadata/%s-m0.avro",
                                      table->root, sim_uuid(sim).text);
    struct iceberg *iceberg = table->state;
    for (int status = 0; status < STATUSES; status++)
        iceberg->entries[file->id][status] = sim_count(&files[status]);
    return file;
}

static void write_list(struct sim *sim, struct sim_table *table, struct snapshot *snapshot) {
    const struct iceberg *iceberg = table->state;
    struct buf content = {0}, row = {0};
    sim_avro_begin(&content, list_schema);
    SIM_EACH (id, &snapshot->manifests) {
        add_address(&row, sim->files[id]);
        sim_avro_number(&row, iceberg->entries[id][ADDED]);
        sim_avro_number(&row, iceberg->entries[id][EXISTING]);
        sim_avro_number(&row, iceberg->entries[id][DELETED]);
        sim_avro_block(&content, &row);
    }
    snapshot->list =
        sim_write(sim, table, SIM_METADATA, &content, "%smetadata/snap-%" PRId64 "-1-%s.avro",
                  table->root, snapshot->id, sim_uuid(sim).text);
}

static void add_snapshot_text(struct buf *out, const struct snapshot *snapshot) {
    buf_printf(out, "{\"snapshot-id\":%" PRId64 ",", snapshot->id);
    if (snapshot->parent_id)
        buf_printf(out, "\"parent-snapshot-id\":%" PRId64 ",", snapshot->parent_id);
    buf_printf(out,
               "\"timestamp-ms\":%" PRId64 ",\"manifest-list\":\"" SIM_URL "/%s\",\"summary\":{"
               "\"operation\":\"%s\",\"added-data-files\":\"%d\",\"deleted-data-files\":\"%d\","
               "\"total-data-files\":\"%d\"%s}}",
               snapshot->time_ms, snapshot->list->key, snapshot->operation, snapshot->added,
               snapshot->deleted, sim_count(&snapshot->live),
               snapshot->by_sink ? ",\"flink.job-id\":\"1\"" : "");
}

static struct buf metadata_text(const struct sim *sim, const struct sim_table *table) {
    const struct iceberg *iceberg = table->state;
    struct buf out = {0};
    buf_printf(&out,
               "{\"format-version\":2,\"table-uuid\":\"%s\",\"location\":\"" SIM_URL "/%.*s\","
               "\"last-updated-ms\":%" PRId64 ",\"partition-specs\":[{\"spec-id\":0,\"fields\":[%s]"
               "}],\"properties\":{",
               iceberg->id.text, (int)strlen(table->root) - 1, table->root, sim->now_ms,
               table->partitioned ? "{\"name\":\"day\",\"transform\":\"identity\"}" : "");
    if (table->own_retention_ms != 5 * DAY_MS)
        buf_printf(&out, "\"history.expire.max-snapshot-age-ms\":\"%" PRId64 "\",",
                   table->own_retention_ms);
    buf_printf(&out, "\"write.metadata.previous-versions-max\":\"%zu\"", iceberg->log_limit);
    buf_printf(&out, "},\"current-snapshot-id\":%" PRId64 ",\"refs\":{",
               iceberg->current_id ? iceberg->current_id : -1);
    if (iceberg->current_id)
        buf_printf(&out, "\"main\":{\"snapshot-id\":%" PRId64 ",\"type\":\"branch\"}",
                   iceberg->current_id);
    buf_add_text(&out, "},\"snapshots\":[");
    for (size_t i = 0; i < iceberg->snapshot_count; i++) {
        buf_add_text(&out, i ? "," : "");
        add_snapshot_text(&out, &iceberg->snapshots[i]);
    }
    buf_add_text(&out, "],\"metadata-log\":[");
    for (size_t i = 0; i < iceberg->log_count; i++)
        buf_printf(&out, "%s{\"timestamp-ms\":%" PRId64 ",\"metadata-file\":\"" SIM_URL "/%s\"}",
                   i ? "," : "", iceberg->log[i]->mtime_ms, iceberg->log[i]->key);
    buf_add_text(&out, "]}");
    return out;
}

/* The caller frees it. */
static char *next_metadata_key(struct sim *sim, const struct sim_table *table) {
    if (table->by_catalog)
        return xasprintf("%smetadata/%05zu-%s.metadata.json", table->root, table->version_count,
                         sim_uuid(sim).text);
    return xasprintf("%smetadata/v%zu.metadata.json", table->root, table->version_count + 1);
}

/* What the listed snapshots reach. */
static struct sim_set reach(const struct iceberg *iceberg) {
    struct sim_set files = {0};
    for (size_t i = 0; i < iceberg->snapshot_count; i++) {
        sim_add(&files, iceberg->snapshots[i].list->id);
        sim_add_all(&files, &iceberg->snapshots[i].manifests);
        sim_add_all(&files, &iceberg->snapshots[i].live);
    }
    return files;
}

/* The writer has removed a part of the version's own record, so it cannot be whole again. It goes
 * on needing the table's files that never left and came back, for a query that is under way. */
static void ruin(const struct sim *sim, struct sim_table *table, size_t version) {
    struct sim_set *needs = &table->versions[version].needs;
    SIM_EACH (id, needs)
        if (sim->files[id]->owner != table || sim->files[id]->returned)
            sim_remove(needs, id);
    table->forgot_ms = sim->now_ms;
}

static void trim_log(struct iceberg *iceberg) {
    if (iceberg->log_count > iceberg->log_limit)
        memmove(iceberg->log, iceberg->log + 1, --iceberg->log_count * sizeof *iceberg->log);
}

static void add_version(struct sim *sim, struct sim_table *table, struct sim_file *metadata) {
    struct iceberg *iceberg = table->state;
    iceberg->log[iceberg->log_count++] = metadata;
    struct sim_set needs = reach(iceberg);
    for (size_t i = 0; i < iceberg->log_count; i++)
        sim_add(&needs, iceberg->log[i]->id);
    const struct snapshot *current = current_snapshot(iceberg);
    sim_add_version(sim, table, current ? &current->live : &(struct sim_set){0}, &needs);
}

static void write_metadata(struct sim *sim, struct sim_table *table) {
    struct iceberg *iceberg = table->state;
    if (iceberg->log_count > iceberg->log_limit) {
        if (iceberg->deletes_after_commit && !table->staging) {
            sim_withdraw(sim, iceberg->log[0]);
            ruin(sim, table, table->version_count - iceberg->log_count);
        }
        trim_log(iceberg);
    }
    struct buf text = metadata_text(sim, table);
    char *key = next_metadata_key(sim, table);
    add_version(sim, table, sim_write(sim, table, SIM_METADATA, &text, "%s", key));
    free(key);
    if (!table->by_catalog) {
        buf_printf(&text, "%zu", table->version_count);
        sim_write(sim, table, SIM_LOG, &text, "%smetadata/version-hint.text", table->root);
    }
}

static void create(struct sim *sim, struct sim_table *table) {
    static const int64_t retentions[] = {5 * DAY_MS, 5 * DAY_MS, HOUR_MS, 10 * DAY_MS};
    table->own_retention_ms = SIM_CHOOSE(sim, retentions);
    table->by_catalog = sim_one_in(sim, 6);
    struct iceberg *iceberg = table->state = xcalloc(1, sizeof *iceberg);
    iceberg->id = sim_uuid(sim);
    iceberg->log_limit = 1 + sim_below(sim, MAX_LOG);
    iceberg->deletes_after_commit = sim_one_in(sim, 3);
    write_metadata(sim, table);
}

static struct sim_file *write_data(struct sim *sim, struct sim_table *table) {
    static const char *const folders[] = {"day=1/", "day=2/"};
    const char *folder = table->partitioned ? SIM_CHOOSE(sim, folders) : "";
    return sim_write(sim, table, SIM_DATA, NULL, "%sdata/%s00000-0-%s.parquet", table->root, folder,
                     sim_uuid(sim).text);
}

static void prepare(struct sim *sim, struct sim_table *table, struct sim_change *change) {
    change->prepared =
        write_manifest(sim, table, (struct sim_set[STATUSES]){[ADDED] = change->added});
}

/* Of the snapshots before the `kept` newest, the current one stays, and so does the sink's last,
 * from which it resumes. */
static void expire(struct iceberg *iceberg, size_t kept) {
    size_t count = 0;
    for (size_t i = 0; i < iceberg->snapshot_count; i++) {
        int64_t id = iceberg->snapshots[i].id;
        if (i + kept >= iceberg->snapshot_count || id == iceberg->current_id ||
            id == iceberg->sink_id)
            iceberg->snapshots[count++] = iceberg->snapshots[i];
    }
    iceberg->snapshot_count = count;
}

static bool roll_back(struct iceberg *iceberg, const struct sim_set *live) {
    for (size_t i = 0; i < iceberg->snapshot_count; i++)
        if (memcmp(&iceberg->snapshots[i].live, live, sizeof *live) == 0) {
            iceberg->current_id = iceberg->snapshots[i].id;
            return true;
        }
    return false;
}

static void add_snapshot(struct sim *sim, struct sim_table *table, const struct sim_change *change,
                         const struct sim_set *live) {
    static const char *const operations[] = {[SIM_APPEND] = "append",
                                             [SIM_OVERWRITE] = "overwrite",
                                             [SIM_COMPACT] = "replace",
                                             [SIM_RESTORE] = "overwrite",
                                             [SIM_ADOPT] = "append"};
    struct iceberg *iceberg = table->state;
    const struct snapshot *parent = current_snapshot(iceberg);
    struct snapshot snapshot = {.id = ++iceberg->last_id,
                                .parent_id = iceberg->current_id,
                                .operation = operations[change->operation],
                                .added = sim_count(&change->added),
                                .deleted = sim_count(&change->removed),
                                .by_sink = change->by_sink,
                                .live = *live};
    if (snapshot.deleted > 0) {
        struct sim_set entries[STATUSES] = {
            [EXISTING] = sim_without(*live, &change->added), [DELETED] = change->removed};
        sim_add(&snapshot.manifests, write_manifest(sim, table, entries)->id);
    } else if (parent) {
        snapshot.manifests = parent->manifests;
    }
    sim_add(&snapshot.manifests, change->prepared->id);
    write_list(sim, table, &snapshot);
    snapshot.time_ms = sim->now_ms;
    iceberg->current_id = snapshot.id;
    iceberg->sink_id = change->by_sink ? snapshot.id : iceberg->sink_id;
    iceberg->snapshots[iceberg->snapshot_count++] = snapshot;
    if (iceberg->snapshot_count > MAX_SNAPSHOTS)
        expire(iceberg, MAX_SNAPSHOTS / 2);
}

static void commit(struct sim *sim, struct sim_table *table, const struct sim_change *change,
                   const struct sim_set *live) {
    if (change->operation != SIM_RESTORE || !roll_back(table->state, live))
        add_snapshot(sim, table, change, live);
    write_metadata(sim, table);
}

/* Some engines remove the manifests of what they expire, and leave the data. */
static void tidy(struct sim *sim, struct sim_table *table) {
    struct iceberg *iceberg = table->state;
    struct sim_set before = reach(iceberg);
    expire(iceberg, sim_below(sim, 3));
    write_metadata(sim, table);
    bool removes = sim_one_in(sim, 4);
    sim_tell(sim, "%s expires all but %zu snapshot(s) in version %zu%s", table->root,
             iceberg->snapshot_count, table->version_count - 1,
             removes ? ", and removes their manifests" : "");
    struct sim_set after = reach(iceberg), freed = sim_without(before, &after);
    SIM_EACH (id, &freed)
        if (removes && sim->files[id]->kind == SIM_METADATA) {
            sim_withdraw(sim, sim->files[id]);
            for (size_t i = 0; i < table->version_count; i++)
                if (sim_has(&table->versions[i].needs, id))
                    ruin(sim, table, i);
        }
}

static bool is_of_live_sink(const struct sim *sim, const struct snapshot *snapshot) {
    return snapshot->by_sink && sim->now_ms - snapshot->time_ms <= SIM_SINK_PATIENCE_MS;
}

/* Whether the sink passes the snapshot on its way from the current one back to its last commit. */
static bool leads_to_sink(const struct sim *sim, const struct iceberg *iceberg,
                          const struct snapshot *snapshot) {
    bool passed = false;
    const struct snapshot *at = current_snapshot(iceberg);
    for (; at && !at->by_sink; at = find_snapshot(iceberg, at->parent_id))
        passed |= at == snapshot;
    return at && is_of_live_sink(sim, at) && (passed || at == snapshot);
}

/* Why the snapshot may not be expired, or NULL. */
static const char *why_kept(const struct sim *sim, const struct sim_table *table,
                            const struct snapshot *snapshot) {
    const struct iceberg *iceberg = table->state;
    if (snapshot->id == iceberg->current_id)
        return "it is current";
    if (sim->now_ms - snapshot->time_ms <= table->retention_ms)
        return "it is within the retention";
    if (leads_to_sink(sim, iceberg, snapshot) ||
        (snapshot->id == iceberg->sink_id && is_of_live_sink(sim, snapshot)))
        return "the sink needs it";
    return NULL;
}

static bool lists(const json_t *metadata, int64_t id) {
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        if (json_integer_value(json_object_get(json_array_get(snapshots, i), "snapshot-id")) == id)
            return true;
    return false;
}

static void drop_unlisted(struct sim *sim, struct sim_table *table, const json_t *metadata) {
    struct iceberg *iceberg = table->state;
    for (size_t i = 0; i < iceberg->snapshot_count; i++) {
        const struct snapshot *snapshot = &iceberg->snapshots[i];
        const char *why = lists(metadata, snapshot->id) ? NULL : why_kept(sim, table, snapshot);
        if (why)
            sim_fail(sim, "rule 11: snapshot %" PRId64 " of %s was expired, though %s",
                     snapshot->id, table->root, why);
    }
    size_t count = 0;
    for (size_t i = 0; i < iceberg->snapshot_count; i++)
        if (lists(metadata, iceberg->snapshots[i].id))
            iceberg->snapshots[count++] = iceberg->snapshots[i];
    iceberg->snapshot_count = count;
}

/* Apart from its times, Tarn's file must be the one that the writer would have made. */
static bool is_as_expected(const struct sim *sim, const struct sim_table *table, json_t *found) {
    struct buf text = metadata_text(sim, table);
    json_t *both[] = {found, json_loadb(text.data, text.length, 0, NULL)};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        const json_t *log = json_object_get(both[i], "metadata-log");
        json_object_del(both[i], "last-updated-ms");
        for (size_t entry = 0; entry < json_array_size(log); entry++)
            json_object_del(json_array_get(log, entry), "timestamp-ms");
    }
    bool same = json_equal(both[0], both[1]);
    json_decref(both[1]);
    buf_free(&text);
    return same;
}

static void take_expiry(struct sim *sim, struct sim_table *table, struct buf *text,
                        const char *key) {
    struct iceberg *iceberg = table->state;
    json_t *metadata = json_loadb(text->data, text->length, 0, NULL);
    drop_unlisted(sim, table, metadata);
    trim_log(iceberg);
    if (!is_as_expected(sim, table, metadata))
        sim_fail(sim, "rule 11: %s changes more than an expiry does", key);
    json_decref(metadata);
    add_version(sim, table, sim_write(sim, table, SIM_METADATA, text, "%s", key));
    sim_tell(sim, "expires all but %zu snapshot(s) in %s", iceberg->snapshot_count, key);
    sim->counts.expiries++;
}

static bool take_commit(struct sim *sim, struct sim_table *table, const struct sim_object *object) {
    char *next = next_metadata_key(sim, table);
    char *number = xasprintf("%zu", table->version_count);
    struct buf text = {0};
    buf_add(&text, object->bytes, object->object.size);
    bool is_next = text_equal(object->object.key, next);
    bool is_hint = text_ends_with(object->object.key, "/metadata/version-hint.text");
    /* Another host's expiry may have come between this one's commit and its hint. */
    if (is_hint && !text_equal(text.data, number) && !sim->pass->overlapped)
        sim_fail(sim, "rule 11: the hint of %s became %s", table->root, text.data);
    if (is_hint)
        sim_write(sim, table, SIM_LOG, &text, "%smetadata/version-hint.text", table->root);
    else if (is_next)
        take_expiry(sim, table, &text, next);
    buf_free(&text);
    free(number);
    free(next);
    return is_hint || is_next;
}

static void damage(struct sim *sim, struct sim_table *table, bool legible) {
    const struct snapshot *current = current_snapshot(table->state);
    if (legible || !current || sim_one_in(sim, 3)) {
        struct buf text = metadata_text(sim, table);
        buf_truncate(&text, text.length / 2);
        char *key = next_metadata_key(sim, table);
        sim_damage(sim, table, key, &text);
        free(key);
        return;
    }
    const struct sim_file *file =
        sim_one_in(sim, 2) ? current->list : sim->files[sim_pick(sim, &current->manifests)];
    if (sim_one_in(sim, 2))
        sim_cut(sim, table, file, 20);
    else
        sim_damage(sim, table, file->key, NULL);
}

const struct sim_format sim_iceberg = {.name = "Iceberg",
                                       .trash_ms = 7 * DAY_MS,
                                       .by_paths = true,
                                       .create = create,
                                       .write_data = write_data,
                                       .prepare = prepare,
                                       .commit = commit,
                                       .tidy = tidy,
                                       .take_commit = take_commit,
                                       .damage = damage};
