#include "table/starrocks/partition.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/starrocks/decode.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NOWHERE SIZE_MAX

struct tablet {
    UT_hash_handle hh;
    int64_t id;
    size_t last_seen; /* a place, or NOWHERE if only logs name it */
    size_t newest;    /* the place of its newest visible version, or NOWHERE */
};

struct loader {
    struct format_scan *scan;
    struct format_table *table;
    struct partition *partition;
    struct lake_file *files; /* those being read */
    struct tablet *tablets;  /* by id */
    size_t *tablets_at;      /* how many have each place */
};

static struct tablet *tablet_named(struct loader *loader, int64_t id) {
    struct tablet *tablet;
    HASH_FIND(hh, loader->tablets, &id, sizeof id, tablet);
    if (!tablet) {
        tablet = xmalloc(sizeof *tablet);
        *tablet = (struct tablet){.id = id, .last_seen = NOWHERE, .newest = NOWHERE};
        HASH_ADD(hh, loader->tablets, id, sizeof id, tablet);
    }
    return tablet;
}

static struct lake_data *note_name(struct partition *partition, const char *name, size_t place,
                                   size_t free_from) {
    struct lake_data *data;
    HASH_FIND_OR_ADD(partition->data, name, data);
    data->first_named = place; /* places come newest first */
    data->free_from = MAX(data->free_from, free_from);
    return data;
}

/* Records come newest first. */
static void note_record(struct loader *loader, size_t place, struct lake_record *record) {
    struct partition *partition = loader->partition;
    struct lake_version *version = &partition->versions[place];
    version->commit_ms = MAX(version->commit_ms, record->commit_ms);
    version->compacted |= (record->flags & LAKE_COMPACTED) != 0;
    partition->captured |= (record->flags & LAKE_CAPTURED) != 0;
    partition->chained |= (record->flags & LAKE_CHAINED) != 0;

    struct tablet *tablet = tablet_named(loader, record->tablet);
    int64_t visible = loader->scan->options.visible_version;
    if (tablet->last_seen != place)
        loader->tablets_at[place]++;
    tablet->last_seen = place;
    if (tablet->newest == NOWHERE && (visible == FORMAT_UNSET || version->number <= visible))
        tablet->newest = place;

    while (digest_more(&record->needed)) {
        struct lake_data *data =
            note_name(partition, digest_text(&record->needed), place, place + 1);
        spans_add(&data->live, place, place);
        data->current |= tablet->newest == place;
    }
    while (digest_more(&record->garbage))
        note_name(partition, digest_text(&record->garbage), place, place);
}

static int make_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                       struct err *err) {
    const struct loader *loader = context;
    struct lake_bytes file = {(const uint8_t *)buf_text(content), content->length};
    return lake_decode(&loader->files[index].name, file, out, err);
}

static int use_metadata(void *context, size_t index, struct digest digest, const struct err *fault,
                        struct err *err) {
    struct loader *loader = context;
    if (fault) {
        *err = *fault;
        return -1;
    }
    const struct lake_file *file = &loader->files[index];
    struct lake_version *version = &loader->partition->versions[file->place];
    version->written_ms = MAX(version->written_ms, file->object->mtime_ms);
    version->complete |= file->name.kind == LAKE_FIRST_VERSION;
    for (struct lake_record record; lake_next_record(&digest, &record);)
        note_record(loader, file->place, &record);
    return 0;
}

static int use_log(void *context, size_t index, struct digest digest, const struct err *fault,
                   struct err *err) {
    struct loader *loader = context;
    /* A publish or an abort removes its log. What a publish wrote is in meta/, listed next. */
    if (fault && fault->code == ERR_NOT_FOUND)
        return 0;
    if (fault) {
        *err = *fault;
        return -1;
    }
    buf_add(&loader->files[index].digest, digest.at, (size_t)(digest.end - digest.at));
    for (struct lake_record record; lake_next_record(&digest, &record);)
        tablet_named(loader, record.tablet);
    return 0;
}

static int read_files(struct loader *loader, struct lake_file *files, size_t count, bool logs,
                      struct err *err) {
    const struct object **objects = xcalloc(count + 1, sizeof(const struct object *));
    for (size_t i = 0; i < count; i++)
        objects[i] = files[i].object;
    loader->files = files;
    struct digest_job job = {
        .objects = objects,
        .count = count,
        .max_size = LAKE_MAX_FILE_BYTES,
        .version = LAKE_DIGEST_VERSION,
        .context = loader,
        .make = make_digest,
        .use = logs ? use_log : use_metadata,
    };
    int rc = digest_run(loader->scan, &job, err);
    free(objects);
    return rc;
}

static void note_lock(char **hold, const char *key) {
    if (!*hold)
        *hold = xasprintf("meta/%s pins a version", key_name(key));
}

static int list_files(struct loader *loader, const char *path, struct folder *folder,
                      struct lake_file **files, size_t *count, struct err *err) {
    if (folder_list(loader->scan, path, loader->table, folder, err) < 0)
        return -1;
    for (size_t i = 0; i < folder->count; i++) {
        const struct object *object = &folder->objects[i];
        struct lake_name name = lake_name_of(object->key + strlen(loader->scan->root));
        if (name.kind == LAKE_NEW_FORM)
            return err_set(err, ERR_UNSUPPORTED, "%s%s: its name is of an unknown form", path,
                           key_name(object->key));
        if (name.kind == LAKE_LOCK)
            note_lock(&loader->partition->lock, object->key);
        else if (name.kind != LAKE_UNKNOWN)
            *ARRAY_ADD(*files, *count) = (struct lake_file){.object = object, .name = name};
    }
    return 0;
}

static int newest_first(const void *a, const void *b) {
    const struct lake_file *left = a, *right = b;
    if (left->name.version != right->name.version)
        return left->name.version > right->name.version ? -1 : 1;
    return strcmp(left->object->key, right->object->key);
}

static void place_versions(struct partition *partition) {
    if (partition->meta_count > 0)
        qsort(partition->metas, partition->meta_count, sizeof *partition->metas, newest_first);
    for (size_t i = partition->meta_count; i-- > 0;) {
        struct lake_file *file = &partition->metas[i];
        if (i + 1 == partition->meta_count || file->name.version != file[1].name.version)
            ARRAY_ADD(partition->versions, partition->version_count)->number = file->name.version;
        file->place = partition->version_count - 1;
    }
}

static int load(struct loader *loader, struct err *err) {
    struct partition *p = loader->partition;
    if (list_files(loader, "log/", &p->log_folder, &p->logs, &p->log_count, err) < 0 ||
        read_files(loader, p->logs, p->log_count, true, err) < 0 ||
        list_files(loader, "meta/", &p->meta_folder, &p->metas, &p->meta_count, err) < 0)
        return -1;
    place_versions(p);
    loader->tablets_at = xcalloc(p->version_count + 1, sizeof *loader->tablets_at);
    if (read_files(loader, p->metas, p->meta_count, false, err) < 0)
        return -1;
    for (size_t i = 0; i < p->version_count; i++)
        p->versions[i].complete |= loader->tablets_at[i] == HASH_COUNT(loader->tablets);
    lake_plan_floors(p->versions, p->version_count, loader->scan->options.visible_version);
    return 0;
}

int partition_load(struct format_scan *scan, struct format_table *table, struct partition *out,
                   struct err *err) {
    *out = (struct partition){0};
    struct loader loader = {.scan = scan, .table = table, .partition = out};
    int rc = load(&loader, err);
    HASH_FREE_ALL(loader.tablets, free);
    free(loader.tablets_at);
    return rc;
}

static void free_data(struct lake_data *data) {
    spans_free(&data->live);
    free(data);
}

void partition_free(struct partition *partition) {
    HASH_FREE_ALL(partition->data, free_data);
    for (size_t i = 0; i < partition->log_count; i++)
        buf_free(&partition->logs[i].digest);
    free(partition->lock);
    free(partition->logs);
    free(partition->metas);
    free(partition->versions);
    folder_free(&partition->meta_folder);
    folder_free(&partition->log_folder);
    *partition = (struct partition){0};
}

struct lock_search {
    size_t root_length;
    char *hold;
};

static int note_locks(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct lock_search *search = context;
    for (size_t i = 0; i < page->count; i++)
        if (lake_name_of(page->objects[i].key + search->root_length).kind == LAKE_LOCK)
            note_lock(&search->hold, page->objects[i].key);
    return 0;
}

int partition_find_lock(const struct format_scan *scan, char **hold, struct err *err) {
    struct lock_search search = {.root_length = strlen(scan->root)};
    char *prefix = xasprintf("%smeta/", scan->root);
    int rc = store_list(scan->store, scan->priority, prefix, true, NULL, note_locks, &search, err);
    free(prefix);
    if (!search.hold)
        return rc;
    *hold = search.hold;
    return 0;
}
