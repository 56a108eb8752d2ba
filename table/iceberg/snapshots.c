/* Follows each snapshot through its manifest list and manifests to the files that it needs.
 *
 * An Avro file that was cut between two blocks still parses. So a manifest's added and existing
 * entries are held against its list, and a list against the snapshot's summary. Some writers get
 * lengths and counts of deleted entries wrong, which alone shows no loss. */
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/list_chain.h"
#include "table/iceberg/manifest.h"
#include "table/iceberg/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* A large table's files are taken in rounds, by the hash of their bare names. Later rounds read
 * only memos. */
enum { MAX_ROUNDS = 256 };

struct manifest {
    UT_hash_handle hh;
    struct table_file *file;
    struct object object;
    int64_t files, sequence;
    bool read;
    bool in_snapshot; /* else only a checkpoint of Flink has it */
};

struct manifest_list {
    struct snapshot *snapshot;
    struct table_file *file;  /* NULL if the snapshot names its manifests itself */
    struct object object;     /* of that file */
    struct list_chain *chain; /* NULL if the file is missing */
    struct buf edits;
    int64_t files; /* by its entries */
    bool read;
};

struct reach {
    struct table *table;
    struct manifest_list *lists;
    size_t list_count;
    struct list_chain chain, inline_chain; /* of the lists that are files, and of the others */
    struct manifest *manifests;            /* by file */
    /* The job under way: the files that exist, and the list or manifest of each. */
    const struct object **objects;
    void **owners;
    size_t object_count;
    uint64_t round, rounds;
};

/* What only older metadata names is no cause to refuse, but unread it could name any file. That
 * holds for what is gone too, since an expiry can clean manifests away and leave their files. Only
 * a commit that lost its race leaves nothing that anyone reads. */
static void note_fault(struct table *table, const struct need *need, const struct err *fault) {
    if (need->listed) {
        table_refuse(table, "%s", fault->msg);
        table->damaged = true;
    } else if (fault->code != ERR_NOT_FOUND || need->committed) {
        table_raise_horizon(table, need->dropped_ms);
    }
}

/* A catalog vouches for metadata elsewhere, and so does a log that tells of a move from there,
 * unless a namesake shows that the table is a copy. */
static bool may_lie_at(const struct table *table, const char *name) {
    if (table_holds(table, name))
        return true;
    if (format_address(name) || table_namesake(table, name))
        return false;
    char *folder = xstrndup(name, key_folder_length(name));
    bool earlier = strings_contain(&table->earlier_folders, folder);
    free(folder);
    return earlier || table->located;
}

/* Adds the file to the job if it exists. */
static int enlist(struct reach *reach, struct table_file *file, struct object *object, void *owner,
                  struct err *err) {
    struct table *table = reach->table;
    if (table_locate(table, file, object, err) < 0)
        return -1;
    bool in_place = may_lie_at(table, file->name);
    if (file->need.listed && (!in_place || !object->key))
        table_refuse(table, "a listed snapshot needs %s, which %s", table_show(table, file->name),
                     in_place ? "is missing" : "lies outside the table's location");
    else if (!object->key && file->need.committed)
        table_raise_horizon(table, file->need.dropped_ms);
    if (file->need.listed && !object->key) {
        table->damaged = true;
        table->undecoded |= format_address(file->name) && !table_namesake(table, file->name);
    }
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
        manifest->sequence = SEQUENCE_UNKNOWN;
        HASH_ADD_PTR(reach->manifests, file, manifest);
    }
    return manifest;
}

static void take_edits(struct manifest_list *list, struct list_chain *chain) {
    const int64_t most = (int64_t)FILES_PER_ROUND * (MAX_ROUNDS - 1);
    list->chain = chain;
    list_chain_apply(chain, digest_of(&list->edits));
    for (size_t i = 0; i < chain->count; i++) {
        need_merge(&chain->current[i]->need, &list->snapshot->need);
        list->files += MIN(chain->current[i]->entry.files, most - list->files);
    }
}

static void take_inline_list(struct reach *reach, struct manifest_list *list) {
    const struct strings *paths = &list->snapshot->manifests;
    struct buf whole = {0};
    for (size_t i = 0; i < paths->count; i++)
        manifest_list_put(&whole, (struct list_entry){.path = paths->items[i],
                                                      .length = -1,
                                                      .sequence = SEQUENCE_UNKNOWN});
    list_chain_edit(&reach->inline_chain, digest_of(&whole), &list->edits);
    take_edits(list, &reach->inline_chain);
    buf_free(&whole);
}

static int make_edits(void *context, size_t index, const struct buf *content, struct buf *out,
                      struct err *err) {
    struct buf whole = {0};
    int rc = manifest_list_digest(NULL, index, content, &whole, err);
    list_chain_edit(&((struct reach *)context)->chain, digest_of(&whole), out);
    buf_free(&whole);
    return rc;
}

static bool edits_fit(void *context, struct digest edits) {
    return list_chain_fits(&((struct reach *)context)->chain, edits);
}

static int use_list(void *context, size_t index, struct digest digest, const struct err *fault,
                    struct err *err) {
    struct reach *reach = context;
    struct manifest_list *list = reach->owners[index];
    list->read = !fault;
    if (fault)
        note_fault(reach->table, &list->snapshot->need, fault);
    buf_add(&list->edits, digest.at, (size_t)(digest.end - digest.at));
    take_edits(list, &reach->chain);
    return fault ? table_note_unread(reach->table, fault, err) : 0;
}

static void need_manifests(struct reach *reach, struct list_chain *chain) {
    for (struct list_claim *claim = chain->claims; claim; claim = claim->hh.next) {
        struct manifest *manifest = claim->manifest = find_manifest(
            reach, table_need_path(reach->table, claim->entry.path, REF_MANIFEST, &claim->need));
        /* Lists that disagree leave it in doubt. */
        bool agreed = !manifest->in_snapshot || manifest->sequence == claim->entry.sequence;
        manifest->sequence = agreed ? claim->entry.sequence : SEQUENCE_UNKNOWN;
        manifest->in_snapshot = true;
    }
    list_chain_rewind(chain);
}

static int read_lists(struct reach *reach, struct err *err) {
    struct table *table = reach->table;
    reach->lists = xcalloc(HASH_COUNT(table->snapshots) + 1, sizeof *reach->lists);
    for (struct snapshot *snapshot = table->snapshots; snapshot; snapshot = snapshot->hh.next) {
        struct manifest_list *list = &reach->lists[reach->list_count++];
        list->snapshot = snapshot;
        list->read = !snapshot->list;
        if (snapshot->manifests.count > 0)
            take_inline_list(reach, list);
        if (snapshot->checkpoint)
            find_manifest(reach, table_need_name(table, snapshot->checkpoint->key, REF_MANIFEST,
                                                 &snapshot->need));
        if (!snapshot->list)
            continue;
        list->file = table_need_path(table, snapshot->list, REF_MANIFEST, &snapshot->need);
        if (enlist(reach, list->file, &list->object, list, err) < 0)
            return -1;
    }
    struct digest_job job = {.version = MANIFEST_LIST_DIGEST_VERSION,
                             .fits = edits_fit,
                             .make = make_edits,
                             .use = use_list};
    int rc = run_job(reach, job, err);
    need_manifests(reach, &reach->inline_chain);
    need_manifests(reach, &reach->chain);
    return rc;
}

static bool is_in_round(const struct reach *reach, const char *path) {
    const char *name = key_name(path);
    return reach->rounds == 1 || XXH3_64bits(name, strlen(name)) % reach->rounds == reach->round;
}

static void note_entry(struct reach *reach, const struct manifest *manifest,
                       struct manifest_entry *entry) {
    const struct need *need = &manifest->file->need;
    if (entry->sequence == SEQUENCE_INHERITED)
        entry->sequence = manifest->sequence;
    if (entry->kind == REF_DELETES && reach->round == 0)
        deletes_add(&reach->table->deletes, entry, &need->read_by);
    if (!is_in_round(reach, entry->path))
        return;
    struct table_file *file = table_need_path(reach->table, entry->path, entry->kind, need);
    file->size = entry->size;
    placement_add(&file->placement, entry);
}

static int use_manifest(void *context, size_t index, struct digest digest, const struct err *fault,
                        struct err *err) {
    struct reach *reach = context;
    struct manifest *manifest = reach->owners[index];
    manifest->read = !fault;
    if (fault && manifest->in_snapshot)
        note_fault(reach->table, &manifest->file->need, fault);
    manifest->files = 0;
    for (struct manifest_entry entry; manifest_next(&digest, &entry); manifest->files++)
        note_entry(reach, manifest, &entry);
    return fault ? table_note_unread(reach->table, fault, err) : 0;
}

/* By the largest snapshot, since snapshots share most of their files. */
static uint64_t count_rounds(const struct reach *reach) {
    int64_t largest = 0;
    for (size_t i = 0; i < reach->list_count; i++)
        largest = MAX(largest, reach->lists[i].files);
    return (uint64_t)largest / FILES_PER_ROUND + 1;
}

/* `totalled`: the snapshot has exactly as many files as its summary says. */
static int check_claim(const struct table *table, const struct list_claim *claim, bool totalled,
                       struct err *fault) {
    const struct manifest *manifest = claim->manifest;
    const char *name = table_show(table, manifest->file->name);
    if (manifest->files < claim->entry.files)
        return err_set(fault, ERR_CORRUPT,
                       "%s has %" PRId64 " live entries, but its manifest list says %" PRId64, name,
                       manifest->files, claim->entry.files);
    bool complete = totalled || (claim->entry.counted && manifest->files == claim->entry.files);
    if (!complete && claim->entry.length > 0 &&
        manifest->object.size < (uint64_t)claim->entry.length)
        return err_set(fault, ERR_CORRUPT,
                       "%s has %" PRIu64 " bytes, but its manifest list says %" PRId64, name,
                       manifest->object.size, claim->entry.length);
    return 0;
}

/* Whether all of the snapshot was read. What could not be has been noted already. */
static bool is_whole(struct table *table, const struct manifest_list *list,
                     const struct list_chain *chain) {
    const struct snapshot *snapshot = list->snapshot;
    int64_t files = 0;
    for (size_t i = 0; i < chain->count; i++)
        files += chain->current[i]->manifest->files;
    bool totalled = files > 0 && files == snapshot->promised_files;
    struct err fault;
    bool whole = list->read;
    for (size_t i = 0; i < chain->count; i++) {
        const struct list_claim *claim = chain->current[i];
        bool sound = claim->manifest->read && check_claim(table, claim, totalled, &fault) == 0;
        if (claim->manifest->read && !sound)
            note_fault(table, &snapshot->need, &fault);
        whole &= sound;
    }
    if (!whole || files >= snapshot->promised_files)
        return whole;
    err_set(&fault, ERR_CORRUPT, "%s leads to %" PRId64 " files, but its summary says %" PRId64,
            list->file ? table_show(table, list->file->name) : "a snapshot", files,
            snapshot->promised_files);
    note_fault(table, &snapshot->need, &fault);
    return false;
}

/* An expiry that the catalog accepted and one that it did not leave the very same objects. */
static void check_kept_by_head(struct table *table, const struct manifest_list *list,
                               const struct list_chain *chain) {
    if (list->file && !list->file->need.listed)
        table_refuse_expiry(table, list->file->name);
    for (size_t i = 0; i < chain->count; i++)
        if (!chain->current[i]->manifest->file->need.listed)
            table_refuse_expiry(table, chain->current[i]->manifest->file->name);
}

static void note_unreadable(struct table *table, const struct spans *versions) {
    for (size_t i = 0; i < versions->count; i++)
        *ARRAY_ADD(table->out->gaps, table->out->gap_count) = (struct format_gap){
            table->numbers[versions->items[i].first], table->numbers[versions->items[i].last]};
}

static void check_snapshots(struct reach *reach) {
    for (size_t i = 0; i < reach->list_count; i++) {
        const struct manifest_list *list = &reach->lists[i];
        const struct list_chain *chain = list->chain ? list->chain : &(struct list_chain){0};
        if (list->chain)
            list_chain_apply(list->chain, digest_of(&list->edits));
        if (!is_whole(reach->table, list, chain))
            note_unreadable(reach->table, &list->snapshot->need.read_by);
        else if (list->snapshot->in_parent)
            check_kept_by_head(reach->table, list, chain);
    }
}

static int read_manifests(struct reach *reach, struct err *err) {
    reach->object_count = 0;
    for (struct manifest *manifest = reach->manifests; manifest; manifest = manifest->hh.next)
        if (enlist(reach, manifest->file, &manifest->object, manifest, err) < 0)
            return -1;
    struct digest_job job = {
        .version = MANIFEST_DIGEST_VERSION, .make = manifest_digest, .use = use_manifest};
    reach->rounds = count_rounds(reach);
    for (reach->round = 0; reach->round < reach->rounds; reach->round++) {
        if (run_job(reach, job, err) < 0)
            return -1;
        if (reach->round == 0) {
            check_snapshots(reach);
            deletes_index(&reach->table->deletes);
        }
        table_report(reach->table, REF_DELETES);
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
    for (size_t i = 0; i < reach.list_count; i++) {
        object_free(&reach.lists[i].object);
        buf_free(&reach.lists[i].edits);
    }
    list_chain_free(&reach.chain);
    list_chain_free(&reach.inline_chain);
    HASH_FREE_ALL(reach.manifests, free_manifest);
    free(reach.lists);
    free(reach.objects);
    free(reach.owners);
    return rc;
}
