#include "table/delta/cleanup.h"

#include "backend/ops.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/delta/read.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define DEFAULT_LOG_RETENTION_MS (30 * DAY_MS)
/* A transaction that began at version V commits by taking the name of V + 1. If that commit had
 * been cleaned up meanwhile, it would succeed and never be read. So the log always keeps this much.
 */
#define LEAST_LOG_RETENTION_MS (2 * DAY_MS)

enum { MAX_POINTER_BYTES = 4 << 20, VERSION_DIGITS = 20 };

/* Fails if the table forbids a clean-up, or does not say clearly when it allows one. */
static int log_retention(const struct delta_settings *settings, int64_t *ms, struct err *err) {
    const char *enabled = settings->properties[PROPERTY_LOG_CLEANUP];
    if (enabled && strcasecmp(enabled, "true") != 0)
        return err_set(err, ERR_UNSUPPORTED, "%s is \"%.100s\"",
                       delta_property_names[PROPERTY_LOG_CLEANUP], enabled);
    *ms = DEFAULT_LOG_RETENTION_MS;
    int rc = delta_settings_interval(settings, PROPERTY_LOG_RETENTION, ms, err);
    *ms = MAX(*ms, LEAST_LOG_RETENTION_MS);
    return rc;
}

void delta_describe_log(const struct delta_log *log, struct delta_settings *settings,
                        struct format_table *out) {
    struct delta_detail *detail = out->detail = xcalloc(1, sizeof *detail);
    detail->settings = *settings;
    *settings = (struct delta_settings){0};
    size_t first = 0;
    while (log->files[first].is.kind == FILE_SIDECAR)
        first++;
    detail->lowest_version = log->files[first].is.version;
    for (const struct delta_version *version = log->versions;
         version < log->versions + log->version_count; version++)
        if (version->checkpoint)
            *ARRAY_ADD(detail->checkpoints, detail->checkpoint_count) =
                (struct delta_checkpoint){version->number, version->checkpoint->object.mtime_ms};
    struct err ignored; /* a plan gives the reason */
    if (log_retention(&detail->settings, &out->log_retention_ms, &ignored) < 0)
        out->log_retention_ms = FORMAT_OPEN;
}

void delta_free_detail(void *detail) {
    struct delta_detail *own = detail;
    delta_settings_free(&own->settings);
    free(own->checkpoints);
    free(own);
}

/* Checkpoints before this version hide dropped features from old readers, and go all or not at all.
 */
static int protected_before(const struct delta_settings *settings, int64_t *version,
                            struct err *err) {
    const char *text = settings->properties[PROPERTY_PROTECTED_BEFORE];
    *version = 0;
    if (text && !text_to_int64(text, strlen(text), version))
        return err_set(err, ERR_UNSUPPORTED, "%s is \"%.100s\", which is no version",
                       delta_property_names[PROPERTY_PROTECTED_BEFORE], text);
    return 0;
}

/* Readers start from the checkpoint that `_last_checkpoint` names, so that one must stay. */
static int limit_by_pointer(const struct format_scan *scan, int64_t *newest, struct err *err) {
    char *key = xasprintf("%s" DELTA_LOG_FOLDER "_last_checkpoint", scan->root);
    struct buf text = {0};
    int rc =
        store_read(scan->store, scan->priority, key, NULL, MAX_POINTER_BYTES, &text, NULL, err);
    if (rc == 0) {
        json_t *json = json_loadb(buf_text(&text), text.length, 0, NULL);
        json_int_t version;
        if (json && json_unpack(json, "{s:I}", "version", &version) == 0)
            *newest = MIN(*newest, version);
        else
            rc = err_set(err, ERR_CORRUPT, DELTA_LOG_FOLDER "_last_checkpoint is damaged");
        json_decref(json);
    }
    buf_free(&text);
    free(key);
    return rc < 0 && err->code != ERR_NOT_FOUND ? -1 : 0;
}

static int count_add(void *count, const struct delta_action *action, struct err *err) {
    (void)err;
    *(uint64_t *)count += action->kind == ACTION_ADD;
    return 0;
}

/* Checkpoints may share sidecars, so each one that stays is asked which it names. */
static int find_unused_sidecars(const struct format_scan *scan, const struct delta_log *log,
                                struct log_cleanup *out, struct err *err) {
    if (log->files[0].is.kind != FILE_SIDECAR)
        return 0;
    bool *named = xcalloc(log->file_count, sizeof *named);
    int64_t kept_from_ms = INT64_MAX;
    int rc = 0;
    for (const struct delta_file *file = log->files; rc == 0 && file < log->files + log->file_count;
         file++)
        if (file->is.kind == FILE_CHECKPOINT && file->is.version >= out->before &&
            file->object.size > 0) {
            kept_from_ms = MIN(kept_from_ms, file->object.mtime_ms);
            rc = delta_read_sidecar_names(scan, log, file, named, err);
        }
    /* A newer one may belong to a checkpoint that is being written. */
    for (size_t i = 0; rc == 0 && log->files[i].is.kind == FILE_SIDECAR; i++)
        if (!named[i] && log->files[i].object.mtime_ms <= kept_from_ms)
            key_set_add(&out->unused, log->files[i].name);
    free(named);
    return rc < 0 ? err_prefix(err, "no sidecar goes") : 0;
}

/* Takes the newest checkpoint from `least` to `most` that reads whole, and from which commits lead
 * to the current version without a gap. It fails if it passed over one, even with a plan. */
static int verify_plan(const struct format_scan *scan, const struct delta_log *log, int64_t least,
                       int64_t most, struct log_cleanup *out, struct err *err) {
    int rc = 0;
    for (size_t i = log->version_count; i-- > 0 && log->versions[i].number >= least;) {
        const struct delta_version *version = &log->versions[i];
        if (version->checkpoint && version->number <= most) {
            struct err fault;
            out->file_count = 0;
            if (delta_read_checkpoint(scan, log, version,
                                      (struct delta_sink){count_add, &out->file_count},
                                      &fault) == 0) {
                out->before = version->number;
                return find_unused_sidecars(scan, log, out, err) < 0 ? -1 : rc;
            }
            *err = fault;
            rc = -1;
            if (fault.code != ERR_CORRUPT && fault.code != ERR_UNSUPPORTED)
                break;
        }
        if (i > 0 && (!version->commit || version[-1].number != version->number - 1))
            return err_set(err, ERR_CORRUPT,
                           "it has a gap at version %" PRId64
                           ", and no expired checkpoint after that",
                           version->number);
    }
    return rc;
}

static int plan(const struct format_scan *scan, const struct delta_detail *detail,
                int64_t oldest_kept, bool verify, struct log_cleanup *out, struct err *err) {
    int64_t retention_ms, least;
    if (log_retention(&detail->settings, &retention_ms, err) < 0 ||
        protected_before(&detail->settings, &least, err) < 0)
        return -1;
    size_t count = detail->checkpoint_count;
    while (count > 0 && detail->checkpoints[count - 1].version > oldest_kept)
        count--;
    if (count == 0 || detail->checkpoints[count - 1].version <= detail->lowest_version)
        return 0;
    if (detail->checkpoints[count - 1].version < least)
        return err_set(err, ERR_UNSUPPORTED,
                       "its checkpoints before version %" PRId64
                       " are protected until all of them can go",
                       least);
    if (!verify) {
        out->before = detail->checkpoints[count - 1].version;
        out->unused_until_ms = count > 1 ? detail->checkpoints[count - 2].mtime_ms : 0;
        return 0;
    }
    struct delta_log log;
    if (limit_by_pointer(scan, &oldest_kept, err) < 0 ||
        delta_log_list(&log, scan->store, scan->priority, scan->root, err) < 0)
        return -1;
    int rc = delta_log_check(&log, err);
    if (rc == 0)
        rc = verify_plan(scan, &log, MAX(least, detail->lowest_version + 1), oldest_kept, out, err);
    delta_log_free(&log);
    return rc;
}

void delta_plan_cleanup(const struct format_scan *scan, const struct format_table *table,
                        int64_t oldest_kept, bool verify, struct log_cleanup *out) {
    struct err err;
    if (plan(scan, table->detail, oldest_kept, verify, out, &err) < 0)
        out->note = xasprintf("its log is %s: %s",
                              out->before > 0 ? "cleaned only in part" : "not cleaned", err.msg);
}

/* Commits go first and checkpoints after them, so that no kill leaves an old reader a commit
 * without the checkpoint that hides a dropped feature from it. Sidecars go last. */
bool delta_is_cleaned(const struct log_cleanup *cleanup, const char *path, int64_t mtime_ms,
                      enum ref_kind *goes_as) {
    const char *name = text_after(path, DELTA_LOG_FOLDER);
    if (!name || cleanup->before == 0)
        return false;
    struct delta_name is = delta_parse_name(name);
    *goes_as = is.kind == FILE_SIDECAR      ? REF_METADATA
               : is.kind == FILE_CHECKPOINT ? REF_MANIFEST
                                            : REF_LOG;
    if (is.kind == FILE_SIDECAR)
        return key_set_has(&cleanup->unused, name) ||
               (cleanup->unused_until_ms > 0 && mtime_ms <= cleanup->unused_until_ms);
    /* A compacted file is of use only to a reader that starts before its first commit. */
    if (is.kind == FILE_COMPACTED)
        return text_to_int64(name, VERSION_DIGITS, &is.version) && is.version <= cleanup->before;
    return is.kind != FILE_OTHER && is.version != FORMAT_UNSET && is.version < cleanup->before;
}
