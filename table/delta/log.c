#include "table/delta/log.h"

#include "backend/ops.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { VERSION_DIGITS = 20, PART_DIGITS = 10, FINGERPRINT_DIGITS = 16 };

/* A log of up to this many keys is listed whole to check its tip, which saves a request. */
enum { SHORT_LOG = 200 };

#define SIDECAR_FOLDER "_sidecars/"
#define DRAFT_FOLDER ".tmp/"
/* For how long a writer may go on offering one draft, while others' commits overtake it. */
#define DRAFT_RETRY_MS DAY_MS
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

/* Spark's DynamoDB store writes .tmp/N.json.UUID, Hadoop .N.json.UUID.tmp, a catalog's client
 * _staged_commits/N.UUID.json, and delta-rs _commit_UUID.json.tmp or, on a disk, N.json#1. */
static bool parse_draft_name(const char *name, int64_t *version) {
    static const char *const STARTS[] = {DRAFT_FOLDER, "_staged_commits/", "_commits/", ".", ""};
    if (text_ends_with(name, ".crc"))
        return false;
    for (size_t i = 0; i < COUNT_OF(STARTS); i++) {
        const char *rest = after_number(text_after(name, STARTS[i]), VERSION_DIGITS, version);
        if (rest && !strchr(rest, '/'))
            return text_starts_with(rest, "json") ||
                   (*name == '_' && text_ends_with(rest, ".json"));
    }
    *version = FORMAT_UNSET;
    return text_starts_with(name, "_commit_") && text_ends_with(name, ".json.tmp");
}

struct delta_name delta_parse_name(const char *name) {
    struct delta_name parsed = {.version = FORMAT_UNSET};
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
    if (parsed.kind == FILE_OTHER && parse_draft_name(name, &parsed.version))
        parsed.kind = FILE_DRAFT;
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
    log->key_count += page->count;
    for (size_t i = 0; i < page->count; i++) {
        struct delta_name is = delta_parse_name(page->objects[i].key + collector->folder_length);
        if (is.kind == FILE_CHECKPOINT && page->objects[i].size == 0) {
            log->empty_checkpoint = true;
            is.part = 0; /* so that it completes no set */
        }
        if (is.kind == FILE_OTHER)
            continue;
        struct object object = object_copy(&page->objects[i]);
        struct delta_file file = {object, object.key + collector->folder_length, is};
        if (is.kind == FILE_DRAFT)
            *ARRAY_ADD(log->drafts, log->draft_count) = file;
        else
            *ARRAY_ADD(log->files, log->file_count) = file;
    }
    for (size_t i = 0; i < page->skipped.count && !log->not_a_file; i++) {
        const char *key = page->skipped.items[i];
        const char *name = key + strnlen(key, collector->folder_length);
        /* It may stand for the log's own folder, a file, or a folder of sidecars or drafts. */
        char *inside = xasprintf("%s/%0*d.json", name, VERSION_DIGITS, 0);
        if (!*name || delta_parse_name(name).kind != FILE_OTHER ||
            delta_parse_name(inside).kind != FILE_OTHER)
            log->not_a_file = xstrdup(name);
        free(inside);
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

static int compare_version(const void *number, const void *version) {
    return compare_numbers(*(const int64_t *)number,
                           ((const struct delta_version *)version)->number);
}

/* An empty draft names nothing, and moves the tip when it is filled. */
static bool may_be_committed(const struct delta_log *log, const struct delta_file *draft,
                             int64_t last_checkpoint) {
    if (draft->object.size == 0 || log->version_count == 0)
        return draft->object.size > 0;
    if (draft->is.version != FORMAT_UNSET)
        return draft->is.version > last_checkpoint &&
               !bsearch(&draft->is.version, log->versions, log->version_count,
                        sizeof *log->versions, compare_version);
    const struct delta_file *newest = log->versions[log->version_count - 1].commit;
    return !newest || newest->object.mtime_ms - DRAFT_RETRY_MS <= draft->object.mtime_ms;
}

/* Writers never delete their drafts, so most are of versions that are long settled. */
static void drop_settled_drafts(struct delta_log *log) {
    int64_t last_checkpoint = delta_log_last_checkpoint(log);
    size_t kept = 0;
    for (size_t i = 0; i < log->draft_count; i++) {
        if (may_be_committed(log, &log->drafts[i], last_checkpoint))
            log->drafts[kept++] = log->drafts[i];
        else
            object_free(&log->drafts[i].object);
    }
    log->draft_count = kept;
    if (kept > 1)
        qsort(log->drafts, kept, sizeof *log->drafts, compare_files);
}

/* Lists what lies directly in the folder and sorts after the version's number. */
static int list_after(struct store *store, enum store_priority priority, const char *folder,
                      int64_t version, struct collector *collector, struct err *err) {
    char *start = xasprintf("%s%0*" PRId64, folder, VERSION_DIGITS, version);
    int rc = store_list(store, priority, folder, true, start, collect, collector, err);
    free(start);
    return rc;
}

/* Lists all of the log, or if `from` is not FORMAT_UNSET, the files of that version and later ones.
 */
static int list_from(struct delta_log *out, struct store *store, enum store_priority priority,
                     const char *root, int64_t from, struct err *err) {
    *out = (struct delta_log){0};
    char *folder = xasprintf("%s" DELTA_LOG_FOLDER, root);
    char *drafts = xasprintf("%s" DRAFT_FOLDER, folder);
    struct collector collector = {out, strlen(folder)};
    int rc = from == FORMAT_UNSET ? store_walk(store, priority, folder, collect, &collector, err)
                                  : list_after(store, priority, drafts, from + 1, &collector, err);
    if (rc == 0 && from != FORMAT_UNSET)
        rc = list_after(store, priority, folder, from, &collector, err);
    free(drafts);
    free(folder);
    if (rc < 0) {
        delta_log_free(out);
        return -1;
    }
    find_versions(out);
    drop_settled_drafts(out);
    return 0;
}

int delta_log_list(struct delta_log *out, struct store *store, enum store_priority priority,
                   const char *root, struct err *err) {
    return list_from(out, store, priority, root, FORMAT_UNSET, err);
}

void delta_log_free(struct delta_log *log) {
    for (size_t i = 0; i < log->file_count; i++)
        object_free(&log->files[i].object);
    for (size_t i = 0; i < log->draft_count; i++)
        object_free(&log->drafts[i].object);
    free(log->files);
    free(log->drafts);
    free(log->versions);
    free(log->not_a_file);
    *log = (struct delta_log){0};
}

int64_t delta_log_last_checkpoint(const struct delta_log *log) {
    for (size_t i = log->version_count; i-- > 0;)
        if (log->versions[i].checkpoint)
            return log->versions[i].number;
    return FORMAT_UNSET;
}

/* The part of the check that holds for the end of a log too. */
static int check_end(const struct delta_log *log, struct err *err) {
    if (text_equal(log->not_a_file, ""))
        return err_set(err, ERR_UNSUPPORTED, DELTA_LOG_FOLDER " is a link, and not a folder");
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
    const struct delta_file wanted = {.name = path, .is.version = FORMAT_UNSET};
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

/* Those that a listing from the newest version shows. The others are acknowledged only once they
 * have been renamed, or belong to a table that is refused. */
static bool is_watched(const struct delta_file *draft) {
    return text_starts_with(draft->name, DRAFT_FOLDER) ||
           (*draft->name != '.' && !strchr(draft->name, '/'));
}

static uint64_t fingerprint_of_all(const struct delta_log *log) {
    uint64_t sum = log->exists + 2 * (log->not_a_file != NULL);
    for (size_t i = 0; i < log->file_count; i++)
        sum += delta_file_fingerprint(&log->files[i]);
    for (size_t i = 0; i < log->draft_count; i++)
        sum += delta_file_fingerprint(&log->drafts[i]);
    return sum;
}

/* 0 if the log has no sound end. */
static uint64_t fingerprint_of_end(const struct delta_log *log) {
    struct err ignored;
    if (check_end(log, &ignored) < 0)
        return 0;
    const struct delta_version *newest = &log->versions[log->version_count - 1];
    uint64_t sum = delta_file_fingerprint(newest->commit ? newest->commit : newest->checkpoint);
    for (size_t i = 0; i < log->draft_count; i++)
        if (is_watched(&log->drafts[i]))
            sum += delta_file_fingerprint(&log->drafts[i]);
    return sum;
}

/* A tip is "all:FINGERPRINT" or "end:FINGERPRINT". For a long log, ":VERSION" follows the second,
 * and says where a listing may start. */
char *delta_log_tip(const struct delta_log *log, bool refused) {
    if (refused)
        return xasprintf("all:%016" PRIx64, fingerprint_of_all(log));
    if (log->key_count <= SHORT_LOG || log->version_count == 0)
        return xasprintf("end:%016" PRIx64, fingerprint_of_end(log));
    return xasprintf("end:%016" PRIx64 ":%" PRId64, fingerprint_of_end(log),
                     log->versions[log->version_count - 1].number);
}

int delta_tip_moved(struct store *store, enum store_priority priority, const char *root,
                    const char *tip, bool *moved, struct err *err) {
    const size_t stem = strlen("end:") + FINGERPRINT_DIGITS;
    int64_t from = FORMAT_UNSET;
    if (strlen(tip) > stem && text_starts_with(tip, "end:"))
        text_to_int64(tip + stem + 1, strlen(tip + stem + 1), &from);
    struct delta_log log;
    if (list_from(&log, store, priority, root, from, err) < 0)
        return -1;
    char *now = delta_log_tip(&log, text_starts_with(tip, "all:"));
    *moved = strncmp(now, tip, stem) != 0;
    free(now);
    delta_log_free(&log);
    return 0;
}
