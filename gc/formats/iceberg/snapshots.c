/* Follows each snapshot through its manifest list and manifests to the files that it needs.
 *
 * An Avro file that was cut between two blocks still parses. So a manifest's length and number of
 * entries are held against its list, and a list against the snapshot's summary. */
#include "base/mem.h"
#include "base/text.h"
#include "gc/formats/iceberg/manifest.h"
#include "gc/formats/iceberg/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* Many manifests can name one file, so its needs are joined in memory. To bound that, a large
 * table's files are taken in rounds, by the hash of their bare names. Later rounds read only memos.
 */
enum { FILES_PER_ROUND = 200000, MAX_ROUNDS = 256 };

struct manifest {
    UT_hash_handle hh;
    struct table_file *file;
    struct object object;
    int64_t entries, files; /* `files` leaves out the records of deletions */
    bool read;
    bool in_snapshot; /* else only a checkpoint of Flink has it */
};

/* What a snapshot says about one of its manifests. */
struct claim {
    struct manifest *manifest;
    int64_t length, entries;
};

struct reading {
    struct snapshot *snapshot;
    struct table_file *list; /* or NULL */
    struct object object;    /* of the list */
    struct claim *claims;
    size_t claim_count;
    bool read;
};

struct reach {
    struct table *table;
    struct reading *readings;
    size_t reading_count;
    struct manifest *manifests; /* by file */
    /* The job under way: the files that exist, and the reading or manifest of each. */
    const struct object **objects;
    void **owners;
    size_t object_count;
    uint64_t round, rounds;
};

/* What only older metadata names is no cause to refuse, but unread it could name any file. That
 * holds for what is gone too, since an expiry can clean manifests away and leave their files. Only
 * a commit that lost its race leaves nothing that anyone reads. */
static void note_fault(struct table *table, const struct need *need, const struct err *fault) {
    if (need->listed)
        table_refuse(table, "%s", fault->msg);
    else if (fault->code != ERR_NOT_FOUND || need->committed)
        table_raise_horizon(table, need->dropped_ms);
}

/* Adds the file to the job if it exists. */
static int enlist(struct reach *reach, struct table_file *file, struct object *object, void *owner,
                  struct err *err) {
    struct table *table = reach->table;
    if (table_locate(table, file, object, err) < 0)
        return -1;
    bool inside = table_holds(table, file->name);
    if (file->need.listed && (!inside || !object->key))
        table_refuse(table, "a listed snapshot needs %s, which %s", table_show(table, file->name),
                     inside ? "is missing" : "lies outside the table's location");
    else if (!object->key && file->need.committed)
        table_raise_horizon(table, file->need.dropped_ms);
    if (object->key) {
        file->size = object->size;
        size_t count = reach->object_count;
        *ARRAY_ADD(reach->owners, count) = owner;
        *ARRAY_ADD(reach->objects, reach->object_count) = object;
    }
    return 0;
}

static int run_job(struct reach *reach, struct digest_job job, struct err *err) {
    job.objects = reach->objects;
    job.count = reach->object_count;
    job.max_size = MANIFEST_MAX_BYTES;
    job.context = reach;
    return digest_run(reach->table->scan, &job, err);
}

static struct manifest *find_manifest(struct reach *reach, struct table_file *file) {
    struct manifest *manifest;
    HASH_FIND_PTR(reach->manifests, &file, manifest);
    if (!manifest) {
        manifest = xcalloc(1, sizeof *manifest);
        manifest->file = file;
        HASH_ADD_PTR(reach->manifests, file, manifest);
    }
    return manifest;
}

static void add_claim(struct reach *reach, struct reading *reading, struct list_entry entry) {
    struct table_file *file =
        table_need_path(reach->table, entry.path, REF_MANIFEST, &reading->snapshot->need);
    struct manifest *manifest = find_manifest(reach, file);
    manifest->in_snapshot = true;
    *ARRAY_ADD(reading->claims, reading->claim_count) =
        (struct claim){manifest, entry.length, entry.entries};
}

static int make_list(void *context, size_t index, const struct buf *content, struct buf *out,
                     struct err *err) {
    (void)context;
    (void)index;
    return manifest_list_digest(content, out, err);
}

static int use_list(void *context, size_t index, struct digest digest, const struct err *fault,
                    struct err *err) {
    (void)err;
    struct reach *reach = context;
    struct reading *reading = reach->owners[index];
    reading->read = !fault;
    if (fault)
        note_fault(reach->table, &reading->snapshot->need, fault);
    for (struct list_entry entry; manifest_list_next(&digest, &entry);)
        add_claim(reach, reading, entry);
    return 0;
}

static int read_lists(struct reach *reach, struct err *err) {
    struct table *table = reach->table;
    reach->readings = xcalloc(HASH_COUNT(table->snapshots) + 1, sizeof *reach->readings);
    for (struct snapshot *snapshot = table->snapshots; snapshot; snapshot = snapshot->hh.next) {
        struct reading *reading = &reach->readings[reach->reading_count++];
        reading->snapshot = snapshot;
        reading->read = !snapshot->list;
        for (size_t i = 0; i < snapshot->manifests.count; i++)
            add_claim(reach, reading, (struct list_entry){snapshot->manifests.items[i], -1, 0});
        if (snapshot->checkpoint)
            find_manifest(reach, table_need_name(table, snapshot->checkpoint->key, REF_MANIFEST,
                                                 &snapshot->need));
        if (!snapshot->list)
            continue;
        reading->list = table_need_path(table, snapshot->list, REF_MANIFEST, &snapshot->need);
        if (enlist(reach, reading->list, &reading->object, reading, err) < 0)
            return -1;
    }
    struct digest_job job = {
        .version = MANIFEST_LIST_DIGEST_VERSION, .make = make_list, .use = use_list};
    return run_job(reach, job, err);
}

static int make_manifest(void *context, size_t index, const struct buf *content, struct buf *out,
                         struct err *err) {
    (void)context;
    (void)index;
    return manifest_digest(content, out, err);
}

static bool is_in_round(const struct reach *reach, const char *path) {
    const char *name = key_name(path);
    return reach->rounds == 1 || XXH3_64bits(name, strlen(name)) % reach->rounds == reach->round;
}

static int use_manifest(void *context, size_t index, struct digest digest, const struct err *fault,
                        struct err *err) {
    (void)err;
    struct reach *reach = context;
    struct manifest *manifest = reach->owners[index];
    const struct need *need = &manifest->file->need;
    manifest->read = !fault;
    if (fault && manifest->in_snapshot)
        note_fault(reach->table, need, fault);
    manifest->entries = manifest->files = 0;
    for (struct manifest_entry entry; manifest_next(&digest, &entry); manifest->entries++) {
        manifest->files += entry.path != NULL;
        if (entry.path && is_in_round(reach, entry.path))
            table_need_path(reach->table, entry.path, entry.kind, need)->size = entry.size;
    }
    return 0;
}

/* By the largest snapshot, since snapshots share most of their files. */
static uint64_t count_rounds(const struct reach *reach) {
    const int64_t most = (int64_t)FILES_PER_ROUND * (MAX_ROUNDS - 1);
    int64_t largest = 0;
    for (size_t r = 0; r < reach->reading_count; r++) {
        int64_t entries = 0;
        for (size_t i = 0; i < reach->readings[r].claim_count; i++)
            entries += MIN(reach->readings[r].claims[i].entries, most - entries);
        largest = MAX(largest, entries);
    }
    return (uint64_t)largest / FILES_PER_ROUND + 1;
}

static int check_claim(const struct table *table, const struct claim *claim, struct err *fault) {
    const struct manifest *manifest = claim->manifest;
    const char *name = table_show(table, manifest->file->name);
    if (claim->length >= 0 && (uint64_t)claim->length != manifest->object.size)
        return err_set(fault, ERR_CORRUPT,
                       "%s has %" PRIu64 " bytes, but its manifest list says %" PRId64, name,
                       manifest->object.size, claim->length);
    if (manifest->entries < claim->entries)
        return err_set(fault, ERR_CORRUPT,
                       "%s has %" PRId64 " entries, but its manifest list says %" PRId64, name,
                       manifest->entries, claim->entries);
    return 0;
}

/* Whether all of the snapshot was read. What could not be has been noted already. */
static bool is_whole(struct table *table, const struct reading *reading) {
    const struct snapshot *snapshot = reading->snapshot;
    struct err fault;
    bool whole = reading->read;
    int64_t files = 0;
    for (size_t i = 0; i < reading->claim_count; i++) {
        const struct claim *claim = &reading->claims[i];
        bool sound = claim->manifest->read && check_claim(table, claim, &fault) == 0;
        if (claim->manifest->read && !sound)
            note_fault(table, &snapshot->need, &fault);
        whole &= sound;
        files += claim->manifest->files;
    }
    if (!whole || files >= snapshot->promised_files)
        return whole;
    err_set(&fault, ERR_CORRUPT, "%s leads to %" PRId64 " files, but its summary says %" PRId64,
            reading->list ? table_show(table, reading->list->name) : "a snapshot", files,
            snapshot->promised_files);
    note_fault(table, &snapshot->need, &fault);
    return false;
}

/* An expiry that the catalog accepted and one that it did not leave the very same objects. */
static void check_kept_by_head(struct table *table, const struct reading *reading) {
    if (reading->list && !reading->list->need.listed)
        table_refuse_expiry(table, reading->list->name);
    for (size_t i = 0; i < reading->claim_count; i++)
        if (!reading->claims[i].manifest->file->need.listed)
            table_refuse_expiry(table, reading->claims[i].manifest->file->name);
}

static void note_unreadable(struct table *table, const struct spans *versions) {
    for (size_t i = 0; i < versions->count; i++)
        *ARRAY_ADD(table->out->gaps, table->out->gap_count) = (struct format_gap){
            table->numbers[versions->items[i].first], table->numbers[versions->items[i].last]};
}

static void check_snapshots(struct reach *reach) {
    for (size_t i = 0; i < reach->reading_count; i++) {
        const struct reading *reading = &reach->readings[i];
        if (!is_whole(reach->table, reading))
            note_unreadable(reach->table, &reading->snapshot->need.read_by);
        else if (reading->snapshot->in_parent)
            check_kept_by_head(reach->table, reading);
    }
}

static int read_manifests(struct reach *reach, struct err *err) {
    reach->object_count = 0;
    for (struct manifest *manifest = reach->manifests; manifest; manifest = manifest->hh.next)
        if (enlist(reach, manifest->file, &manifest->object, manifest, err) < 0)
            return -1;
    struct digest_job job = {
        .version = MANIFEST_DIGEST_VERSION, .make = make_manifest, .use = use_manifest};
    reach->rounds = count_rounds(reach);
    for (reach->round = 0; reach->round < reach->rounds; reach->round++) {
        if (run_job(reach, job, err) < 0)
            return -1;
        if (reach->round == 0)
            check_snapshots(reach);
        if (table_report(reach->table, REF_DELETES, err) < 0)
            return -1;
    }
    return 0;
}

static void free_manifest(struct manifest *manifest) {
    object_free(&manifest->object);
    free(manifest);
}

int table_read_snapshots(struct table *table, struct err *err) {
    struct reach reach = {.table = table};
    int rc = read_lists(&reach, err) < 0 ? -1 : read_manifests(&reach, err);
    for (size_t i = 0; i < reach.reading_count; i++) {
        object_free(&reach.readings[i].object);
        free(reach.readings[i].claims);
    }
    HASH_FREE_ALL(reach.manifests, free_manifest);
    free(reach.readings);
    free(reach.objects);
    free(reach.owners);
    return rc;
}
