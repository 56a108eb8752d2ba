#include "table/iceberg/table.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/address.h"
#include "table/iceberg/offer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_DENIALS = 16 };

void table_refuse(struct table *table, const char *fmt, ...) {
    if (table->out->refused)
        return;
    char reason[2048];
    va_list arguments;
    va_start(arguments, fmt);
    vsnprintf(reason, sizeof reason, fmt, arguments);
    va_end(arguments);
    table->out->refused = xstrdup(reason);
}

int table_note_unread(struct table *table, const struct err *fault, struct err *err) {
    table->undecoded |= fault->code == ERR_UNSUPPORTED;
    if (fault->code != ERR_DENIED)
        return 0;
    table_refuse(table, "%s", fault->msg);
    table->damaged = true;
    if (table->denials++ == 0)
        table->denial = *fault;
    if (table->denials < MAX_DENIALS)
        return 0;
    *err = table->denial;
    return -1;
}

void table_refuse_expiry(struct table *table, const char *name) {
    table_refuse(table,
                 "%s drops %s, but only the catalog knows whether it was committed; the table's "
                 "next commit will settle that",
                 table_show(table, table->metadata[0].object->key), table_show(table, name));
}

void table_raise_horizon(struct table *table, int64_t time_ms) {
    table->out->horizon_ms = MAX(table->out->horizon_ms, time_ms);
}

void need_merge(struct need *into, const struct need *from) {
    spans_merge(&into->read_by, &from->read_by);
    into->last_version = MAX(into->last_version, from->last_version);
    into->dropped_ms = MAX(into->dropped_ms, from->dropped_ms);
    into->committed |= from->committed;
    into->listed |= from->listed;
    into->current |= from->current;
    into->unexpired |= from->unexpired;
}

bool table_holds(const struct table *table, const char *name) {
    return format_is_under(name, table->scan->root);
}

const char *table_show(const struct table *table, const char *name) {
    if (format_address(name))
        return format_address(name);
    return table_holds(table, name) ? name + strlen(table->scan->root) : name;
}

/* A path below the table's location means the file of that name below the root, wherever the table
 * now lies. */
static void place(struct table *table, const char *path) {
    struct err unused; /* the path is not empty, and is not decoded */
    unsigned flags = table->relative ? RESOLVE_RELATIVE : 0;
    (void)address_resolve(table->scan->addresses, path, flags, &table->name, &unused);
    if (format_address(buf_text(&table->name))) /* "//" may come before the store's own folder */
        (void)address_resolve(table->scan->addresses, path, flags | RESOLVE_NORMALISE, &table->name,
                              &unused);
    const char *name = buf_text(&table->name);
    const char *below = table->location ? iceberg_path_below(table->location, path) : NULL;
    if (!below || (table_holds(table, name) && !table->misplaced))
        return;
    if (table->misplaced || !format_address(name))
        buf_add_text(&table->elsewhere, name);
    buf_truncate(&table->name, 0);
    buf_printf(&table->name, "%s%s", table->scan->root, below);
}

/* File systems and Hadoop fold "//" and ".", and other clients of a bucket do not: the key that
 * exists shows which wrote it. What ".." means is never certain. */
static void fold(struct table *table) {
    const char *name = buf_text(&table->name);
    struct buf folded = {0};
    if (!format_address(name) && address_is_ambiguous(name) && address_fold(name, &folded)) {
        bool literal = strstr(name, "/../") || folder_find(&table->folder, name) ||
                       table->scan->sink->listed(table->scan, name, NULL) == LISTED_YES;
        struct buf *target = literal ? &table->elsewhere : &table->name;
        if (!literal || target->length == 0) {
            buf_truncate(target, 0);
            buf_add_text(target, buf_text(&folded));
        }
    }
    buf_free(&folded);
}

/* If some reader may take the path for another file, `elsewhere` gets the name of that. */
const char *table_resolve(struct table *table, const char *path) {
    buf_truncate(&table->elsewhere, 0);
    place(table, path);
    fold(table);
    return buf_text(&table->name);
}

struct table_file *table_need_name(struct table *table, const char *name, enum ref_kind kind,
                                   const struct need *need) {
    struct table_file *file;
    HASH_FIND_OR_ADD(table->files, name, file);
    file->kind = MAX(file->kind, kind);
    need_merge(&file->need, need);
    return file;
}

struct table_file *table_need_path(struct table *table, const char *path, enum ref_kind kind,
                                   const struct need *need) {
    struct table_file *file = table_need_name(table, table_resolve(table, path), kind, need);
    if (table->elsewhere.length == 0)
        return file;
    /* The readers of a copy depend on the original's files, which are kept but not counted. */
    struct need kept = {.last_version = need->last_version,
                        .dropped_ms = need->dropped_ms,
                        .committed = need->committed};
    const struct table_file *other =
        table_need_name(table, buf_text(&table->elsewhere), kind, &kept);
    if (table->misplaced && kind == REF_MANIFEST)
        file->original = other;
    return file;
}

const struct object *table_namesake(const struct table *table, const char *name) {
    char *key = xasprintf("%s" ICEBERG_FOLDER "%s", table->scan->root, key_name(name));
    const struct object *object = folder_find(&table->folder, key);
    free(key);
    return object;
}

void table_check_namesakes(struct table *table) {
    for (const struct table_file *file = table->files; file; file = file->hh.next) {
        if (!file->need.listed || !table_holds(table, file->name) ||
            table->scan->sink->listed(table->scan, file->name, NULL) != LISTED_NO)
            continue;
        const struct object *namesake = table_namesake(table, file->name);
        const struct table_file *known = NULL;
        if (namesake)
            HASH_FIND_STR(table->files, namesake->key, known);
        if (namesake && !(known && known->need.listed))
            table_refuse(table,
                         "%s looks unreferenced, but the metadata names a file of that name at "
                         "%s, where there is none",
                         table_show(table, namesake->key), table_show(table, file->name));
    }
}

static int locate(struct table *table, const struct table_file *file, struct object *out,
                  struct err *err) {
    struct format_scan *scan = table->scan;
    const struct object *listed = folder_find(&table->folder, file->name);
    *out = listed ? object_copy(listed) : (struct object){0};
    if (listed || format_address(file->name))
        return 0;
    /* The keys may not be good outside the source, and a sound table's past is no cause to try. */
    if (!format_is_under(file->name, scan->source_prefix) && !file->need.listed &&
        !table->out->refused)
        return 0;
    /* A listing can miss what was written while it ran, but not what an older version names. */
    if (!file->need.listed && table_holds(table, file->name) &&
        key_name(file->name) == text_after(table_show(table, file->name), ICEBERG_FOLDER))
        return 0;
    /* Some stores fold "//" and "..", and would answer for another key. */
    if (address_is_ambiguous(file->name) &&
        scan->sink->listed(scan, file->name, NULL) != LISTED_YES)
        return 0;
    if (store_head(scan->store, scan->priority, file->name, out, err) == 0)
        return 0;
    if (err->code == ERR_DENIED)
        return table_note_unread(table, err, err);
    return err->code == ERR_NOT_FOUND || err->code == ERR_INVALID ? 0 : -1;
}

int table_locate(struct table *table, const struct table_file *file, struct object *out,
                 struct err *err) {
    if (locate(table, file, out, err) < 0)
        return -1;
    return out->key || !file->original ? 0 : locate(table, file->original, out, err);
}

static int highest_first(const void *a, const void *b) {
    const struct metadata_file *left = a, *right = b;
    if (left->number != right->number)
        return left->number > right->number ? -1 : 1;
    return strcmp(right->object->key, left->object->key);
}

static int lowest_first(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

void table_sort_metadata(struct table *table, size_t from) {
    size_t count = table->metadata_count;
    if (count == 0)
        return;
    qsort(table->metadata + from, count - from, sizeof *table->metadata, highest_first);
    int64_t *numbers = table->numbers = xrealloc(table->numbers, count * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = table->metadata[i].number;
    qsort(numbers, count, sizeof *numbers, lowest_first);
    table->number_count = 1;
    for (size_t i = 1; i < count; i++)
        if (numbers[i] != numbers[table->number_count - 1])
            numbers[table->number_count++] = numbers[i];
    for (struct metadata_file *file = table->metadata; file < table->metadata + count; file++) {
        const int64_t *found =
            bsearch(&file->number, numbers, table->number_count, sizeof *numbers, lowest_first);
        file->place = (size_t)(found - numbers);
    }
}

/* A catalog may point to any folder of the store. */
static int list_located_folder(struct table *table, struct err *err) {
    const char *key = table_resolve(table, table->scan->locator);
    if (format_address(key) ||
        (table_holds(table, key) &&
         key_name(key) == text_after(table_show(table, key), ICEBERG_FOLDER)))
        return 0;
    table->is_away = true;
    char *prefix = xstrndup(key, key_folder_length(key));
    int rc = folder_list_more(table->scan, prefix, table->out, &table->folder, err);
    free(prefix);
    return rc;
}

int table_list(struct table *table, struct err *err) {
    if (folder_list(table->scan, ICEBERG_FOLDER, table->out, &table->folder, err) < 0 ||
        (table->scan->locator && list_located_folder(table, err) < 0))
        return -1;
    for (size_t i = 0; i < table->folder.count; i++) {
        struct metadata_file file = {.object = &table->folder.objects[i]};
        file.naming = iceberg_naming_of(key_name(file.object->key), &file.number);
        if (file.naming != NAMING_NONE)
            *ARRAY_ADD(table->metadata, table->metadata_count) = file;
    }
    table_sort_metadata(table, 0);
    return 0;
}

struct snapshot *table_snapshot(struct table *table, const char *identity) {
    struct snapshot *snapshot;
    HASH_FIND_STR(table->snapshots, identity, snapshot);
    if (!snapshot) {
        snapshot = xcalloc(1, sizeof *snapshot);
        snapshot->identity = xstrdup(identity);
        HASH_ADD_KEYPTR(hh, table->snapshots, snapshot->identity, strlen(identity), snapshot);
    }
    return snapshot;
}

static void free_snapshot(struct snapshot *snapshot) {
    spans_free(&snapshot->need.read_by);
    strings_free(&snapshot->manifests);
    free(snapshot->list);
    free(snapshot->sink);
    free(snapshot->identity);
    free(snapshot);
}

static void free_file(struct table_file *file) {
    spans_free(&file->need.read_by);
    free(file);
}

void table_free(struct table *table) {
    HASH_FREE_ALL(table->snapshots, free_snapshot);
    HASH_FREE_ALL(table->files, free_file);
    buf_free(&table->name);
    buf_free(&table->elsewhere);
    deletes_free(&table->deletes);
    free(table->other_folder);
    free(table->location);
    strings_free(&table->earlier_folders);
    free(table->numbers);
    free(table->metadata);
    folder_free(&table->folder);
}

/* A second reference marks the versions in which some of the file's rows may be deleted. */
static void report_masked(struct table *table, const struct table_file *file,
                          struct format_ref ref) {
    struct spans deletes = {0}, masked = {0};
    deletes_find(&table->deletes, file->name, &file->placement, &deletes);
    spans_add_common(&masked, &deletes, &file->need.read_by);
    bool current = file->need.current && masked.count > 0 &&
                   masked.items[masked.count - 1].last == table->metadata[0].place;
    ref.identity = "deletes";
    spans_report(table->scan, &masked, table->numbers, current, ref);
    spans_free(&masked);
    spans_free(&deletes);
}

static void report_file(struct table *table, const struct table_file *file) {
    const struct need *need = &file->need;
    struct format_ref ref = {
        .name = file->name,
        .kind = file->kind,
        .size = file->size,
        .first = FORMAT_UNSET,
        .last = need->committed ? need->last_version : FORMAT_UNSET,
        /* Where the current version is in doubt, any of them may be it. */
        .dropped_ms = table->out->refused ? FORMAT_OPEN : need->dropped_ms,
        .tentative = !need->committed,
    };
    if (!need->committed)
        ref.reason = "a commit that failed, or is still to come, names it";
    else if (need->listed && !need->current)
        ref.reason = file->kind <= REF_DELETES
                         ? "a snapshot that has not been expired references it"
                         : "the current metadata file leads to it";
    const struct spans *spans = &need->read_by;
    spans_report(table->scan, spans, table->numbers, need->current, ref);
    if (spans->count == 0 || table->numbers[spans->items[spans->count - 1].last] < ref.last)
        table->scan->sink->reference(table->scan, &ref);
    if (file->kind == REF_DATA && !table->out->refused)
        report_masked(table, file, ref);
}

void table_report(struct table *table, enum ref_kind last_kind) {
    struct table_file *file = table->files;
    HASH_CLEAR(hh, table->files);
    for (struct table_file *next; file; file = next) {
        next = file->hh.next;
        if (file->kind > last_kind) {
            HASH_ADD_KEYPTR(hh, table->files, file->name, strlen(file->name), file);
            continue;
        }
        offer_note_file(table, file);
        report_file(table, file);
        free_file(file);
    }
}
