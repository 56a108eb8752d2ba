#include "gc/formats/delta/log.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { VERSION_DIGITS = 20, PART_DIGITS = 10 };

#define SIDECAR_FOLDER "_sidecars/"
/* Far above any real version, and far enough below the end of the range to count on from. */
#define MAX_VERSION (INT64_MAX / 2)

/* Reads that many digits and a dot, and returns what follows, or NULL. A number that is too large
 * becomes MAX_VERSION, so that its file is not overlooked. */
static const char *after_number(const char *text, size_t digits, int64_t *number) {
    if (!text || strspn(text, "0123456789") != digits || text[digits] != '.')
        return NULL;
    if (!text_to_int64(text, digits, number) || *number > MAX_VERSION)
        *number = MAX_VERSION;
    return text + digits + 1;
}

/* `rest` follows "VERSION.checkpoint.". */
static bool parse_checkpoint_name(const char *rest, struct delta_name *name) {
    if (text_equal(
            after_number(after_number(rest, PART_DIGITS, &name->part), PART_DIGITS, &name->parts),
            "parquet"))
        return true;
    name->part = name->parts = 1;
    const char *ending = rest + strcspn(rest, "./");
    name->v2 = ending > rest && (text_equal(ending, ".json") || text_equal(ending, ".parquet"));
    return name->v2 || text_equal(rest, "parquet");
}

struct delta_name delta_parse_name(const char *name) {
    struct delta_name parsed = {.version = GC_UNSET};
    const char *rest = after_number(name, VERSION_DIGITS, &parsed.version);
    if (!rest)
        parsed.kind = text_starts_with(name, SIDECAR_FOLDER) ? FILE_SIDECAR : FILE_OTHER;
    else if (text_equal(rest, "json"))
        parsed.kind = FILE_COMMIT;
    else if (text_equal(rest, "crc"))
        parsed.kind = FILE_CHECKSUM;
    else if (text_equal(after_number(rest, VERSION_DIGITS, &parsed.version), "compacted.json"))
        parsed.kind = FILE_COMPACTED;
    else if ((rest = text_after(rest, "checkpoint.")) && parse_checkpoint_name(rest, &parsed))
        parsed.kind = FILE_CHECKPOINT;
    return parsed;
}

struct collector {
    struct delta_log *log;
    size_t folder_length;
};

static int collect(void *context, struct listing *page, struct err *err) {
    (void)err;
    const struct collector *collector = context;
    struct delta_log *log = collector->log;
    log->exists |= page->count > 0 || page->skipped.count > 0;
    for (size_t i = 0; i < page->count; i++) {
        struct delta_name is = delta_parse_name(page->objects[i].key + collector->folder_length);
        if (is.kind == FILE_CHECKPOINT && page->objects[i].size == 0) {
            log->empty_checkpoint = true;
            is.part = 0; /* so that it completes no set */
        }
        if (is.kind != FILE_OTHER) {
            struct object object = object_copy(&page->objects[i]);
            *ARRAY_ADD(log->files, log->file_count) =
                (struct delta_file){object, object.key + collector->folder_length, is};
        }
    }
    for (size_t i = 0; i < page->skipped.count && !log->not_a_file; i++) {
        const char *key = page->skipped.items[i];
        const char *name = key + strnlen(key, collector->folder_length);
        if (delta_parse_name(name).kind != FILE_OTHER)
            log->not_a_file = xstrdup(name);
    }
    return 0;
}

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

/* Puts the parts of one checkpoint side by side. */
static int compare_files(const void *left, const void *right) {
    const struct delta_file *a = left, *b = right;
    int order = compare_numbers(a->is.version, b->is.version);
    if (order == 0)
        order = compare_numbers(b->is.parts, a->is.parts);
    return order ? order : strcmp(a->name, b->name);
}

static bool starts_complete_checkpoint(const struct delta_file *file, size_t files_left) {
    if (file->is.kind != FILE_CHECKPOINT || file->is.part != 1 ||
        (uint64_t)file->is.parts > files_left)
        return false;
    for (int64_t i = 0; i < file->is.parts; i++)
        if (file[i].is.version != file->is.version || file[i].is.parts != file->is.parts ||
            file[i].is.part != i + 1)
            return false;
    return file->is.parts > 0;
}

/* Checkpoints of one version are equivalent, so the last serves. */
static void find_versions(struct delta_log *log) {
    if (log->file_count > 1)
        qsort(log->files, log->file_count, sizeof *log->files, compare_files);
    for (size_t i = 0; i < log->file_count;) {
        struct delta_version version = {.number = log->files[i].is.version};
        for (; i < log->file_count && log->files[i].is.version == version.number; i++) {
            const struct delta_file *file = &log->files[i];
            if (file->is.kind == FILE_COMMIT)
                version.commit = file;
            else if (file->is.kind == FILE_CHECKSUM)
                version.checksum = file;
            else if (starts_complete_checkpoint(file, log->file_count - i))
                version.checkpoint = file;
        }
        if (version.commit || version.checkpoint)
            *ARRAY_ADD(log->versions, log->version_count) = version;
    }
}

/* Lists all of the log, or if `from` is not GC_UNSET, the files of that version and later ones. */
static int list_from(struct delta_log *out, struct store *store, enum store_priority priority,
                     const char *root, int64_t from, struct err *err) {
    *out = (struct delta_log){0};
    char *folder = xasprintf("%s" DELTA_LOG_FOLDER, root);
    char *start = xasprintf("%s%0*" PRId64, folder, VERSION_DIGITS, from);
    struct collector collector = {out, strlen(folder)};
    int rc = from == GC_UNSET
                 ? store_walk(store, priority, folder, collect, &collector, err)
                 : store_list(store, priority, folder, true, start, collect, &collector, err);
    free(start);
    free(folder);
    if (rc < 0)
        delta_log_free(out);
    else
        find_versions(out);
    return rc;
}

int delta_log_list(struct delta_log *out, struct store *store, enum store_priority priority,
                   const char *root, struct err *err) {
    return list_from(out, store, priority, root, GC_UNSET, err);
}

void delta_log_free(struct delta_log *log) {
    for (size_t i = 0; i < log->file_count; i++)
        object_free(&log->files[i].object);
    free(log->files);
    free(log->versions);
    free(log->not_a_file);
    *log = (struct delta_log){0};
}

int64_t delta_log_last_checkpoint(const struct delta_log *log) {
    for (size_t i = log->version_count; i-- > 0;)
        if (log->versions[i].checkpoint)
            return log->versions[i].number;
    return GC_UNSET;
}

/* The part of the check that holds for the end of a log too. */
static int check_end(const struct delta_log *log, struct err *err) {
    if (log->not_a_file)
        return err_set(err, ERR_UNSUPPORTED, DELTA_LOG_FOLDER "%s is not a regular file",
                       log->not_a_file);
    if (log->version_count == 0)
        return err_set(err, ERR_CORRUPT, "the log has no commit and no complete checkpoint");
    int64_t newest = log->versions[log->version_count - 1].number;
    const struct delta_file *last = &log->files[log->file_count - 1];
    if (last->is.version == MAX_VERSION)
        return err_set(err, ERR_UNSUPPORTED, "the version of " DELTA_LOG_FOLDER "%s is too large",
                       last->name);
    if (last->is.version > newest)
        return err_set(err, ERR_CORRUPT,
                       "commit %" PRId64 " is missing from the log, which has " DELTA_LOG_FOLDER
                       "%s",
                       newest + 1, last->name);
    return 0;
}

int delta_log_check(const struct delta_log *log, struct err *err) {
    if (check_end(log, err) < 0)
        return -1;
    int64_t next = delta_log_last_checkpoint(log) + 1;
    for (size_t i = 0; i < log->version_count; i++) {
        if (log->versions[i].number > next)
            return err_set(
                err, ERR_CORRUPT,
                "commit %" PRId64 " is missing from the log, and no checkpoint covers it", next);
        next += log->versions[i].number == next;
    }
    return 0;
}

const struct delta_file *delta_log_sidecar(const struct delta_log *log, const char *name) {
    char *path = xasprintf(SIDECAR_FOLDER "%s", name);
    const struct delta_file wanted = {.name = path, .is.version = GC_UNSET};
    const struct delta_file *found =
        bsearch(&wanted, log->files, log->file_count, sizeof *log->files, compare_files);
    free(path);
    return found;
}

uint64_t delta_file_fingerprint(const struct delta_file *file) {
    const struct object *object = &file->object;
    uint64_t seed = XXH3_64bits_withSeed(file->name, strlen(file->name), object->size);
    return XXH3_64bits_withSeed(object->etag, strlen(object->etag),
                                seed ^ (uint64_t)object->mtime_ms);
}

/* A tip is "VERSION:FINGERPRINT", with no version if it covers the whole log. */
char *delta_log_tip(const struct delta_log *log, bool refused) {
    struct err ignored;
    if (refused || check_end(log, &ignored) < 0) {
        uint64_t sum = log->exists + 2 * (log->not_a_file != NULL);
        for (size_t i = 0; i < log->file_count; i++)
            sum += delta_file_fingerprint(&log->files[i]);
        return xasprintf(":%016" PRIx64, sum);
    }
    const struct delta_version *newest = &log->versions[log->version_count - 1];
    return xasprintf("%" PRId64 ":%016" PRIx64, newest->number,
                     delta_file_fingerprint(newest->commit ? newest->commit : newest->checkpoint));
}

int delta_tip_moved(struct store *store, enum store_priority priority, const char *root,
                    const char *tip, bool *moved, struct err *err) {
    int64_t version = 0;
    bool whole = !text_to_int64(tip, strcspn(tip, ":"), &version);
    struct delta_log log;
    if (list_from(&log, store, priority, root, whole ? GC_UNSET : version, err) < 0)
        return -1;
    char *now = delta_log_tip(&log, whole);
    *moved = !text_equal(now, tip);
    free(now);
    delta_log_free(&log);
    return 0;
}
