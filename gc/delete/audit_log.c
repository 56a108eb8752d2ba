#include "gc/delete/audit_log.h"

#include "base/file.h"
#include "base/json.h"
#include "base/key_set.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { AUDIT_VERSION = 1, MAX_LINE_BYTES = 64 * 1024 };

static char *log_path(const char *state_dir) {
    return xasprintf("%s/audit.log", state_dir);
}

struct audit_batch audit_begin(const struct deleter *deleter, const char *table) {
    struct audit_batch batch = {.deleter = deleter, .table = table};
    hex_random(batch.id, AUDIT_BATCH_DIGITS);
    return batch;
}

static int add_bytes(const char *bytes, size_t length, void *buf) {
    buf_add(buf, bytes, length);
    return 0;
}

static void add_field(struct buf *line, const char *name, const char *text) {
    buf_add_text(line, ",\"");
    buf_add_text(line, name);
    buf_add_text(line, "\":");
    json_t *json = json_text(text);
    /* ASCII only, so that no control character reaches a terminal that shows the file. */
    json_dump_callback(json, add_bytes, line, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(json);
}

void audit_add(struct audit_batch *batch, const char *outcome, const char *key, uint64_t size,
               const char *reason) {
    struct clock *clock = batch->deleter->clock;
    buf_printf(&batch->lines,
               "{\"version\":%d,\"time_ms\":%" PRId64
               ",\"batch\":\"%s\",\"outcome\":\"%s\",\"size\":%" PRIu64,
               AUDIT_VERSION, clock->now_ms(clock), batch->id, outcome, size);
    add_field(&batch->lines, "store", batch->deleter->store->url);
    add_field(&batch->lines, "table", batch->table);
    add_field(&batch->lines, "key", key);
    add_field(&batch->lines, "reason", reason ? reason : "");
    buf_add_text(&batch->lines, "}\n");
}

static int sync_folder(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int rc = fsync(fd);
    close(fd);
    return rc;
}

static int lock_file(int fd, int operation) {
    int rc = flock(fd, operation);
    while (rc < 0 && errno == EINTR)
        rc = flock(fd, operation);
    return rc;
}

static int append(int fd, const char *folder, const struct buf *lines) {
    struct stat status;
    if (lock_file(fd, LOCK_EX) < 0 || fstat(fd, &status) < 0)
        return -1;
    /* A writer that was killed may have left half a line, which must not swallow our first. */
    char last = '\n';
    if (status.st_size > 0 && pread_fully(fd, &last, 1, (uint64_t)status.st_size - 1) < 0)
        return -1;
    if (last != '\n' && write_fully(fd, "\n", 1) < 0)
        return -1;
    if (write_fully(fd, lines->data, lines->length) < 0 || fdatasync(fd) < 0)
        return -1;
    return status.st_size == 0 ? sync_folder(folder) : 0;
}

int audit_flush(struct audit_batch *batch, struct err *err) {
    if (batch->lines.length == 0)
        return 0;
    /* Opened for each batch, so that the operator can rotate it at any time. */
    char *path = log_path(batch->deleter->state_dir);
    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    int rc = 0;
    if (fd < 0 || append(fd, batch->deleter->state_dir, &batch->lines) < 0)
        rc = err_sys(err, errno, "cannot write the audit log %s", path);
    if (fd >= 0)
        close(fd);
    free(path);
    buf_free(&batch->lines);
    return rc;
}

void audit_flush_or_warn(struct audit_batch *batch) {
    struct err err;
    if (audit_flush(batch, &err) < 0)
        log_warn("%s", err.msg);
}

struct reader {
    const char *path, *address;
    int64_t since_ms;
    audit_fn each;
    void *context;
    struct key_set unsettled; /* batch and key of each intent that has no outcome */
    uint64_t damaged;
};

typedef void (*line_fn)(struct reader *reader, const char *id, const struct audit_entry *entry);

static void visit_if_under(struct reader *reader, const char *store, const char *batch,
                           struct audit_entry entry, line_fn visit) {
    char *key = xasprintf("%s/%s", store, entry.key);
    char *table = xasprintf("%s/%s", store, entry.table);
    entry.key = text_after(key, reader->address);
    entry.table = text_starts_with(table, reader->address) ? table + strlen(reader->address) : "";
    if (entry.key) {
        char *id = xasprintf("%s %s", batch, entry.key);
        visit(reader, id, &entry);
        free(id);
    }
    free(table);
    free(key);
}

static int read_line(struct reader *reader, const char *line, line_fn visit, struct err *err) {
    json_t *json = json_loads(line, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    json_int_t time_ms = 0;
    json_int_t size = 0;
    const char *batch = NULL;
    const char *store = NULL;
    struct audit_entry entry = {0};
    int rc = 0;
    if (version > AUDIT_VERSION) {
        rc = err_set(err, ERR_UNSUPPORTED, "%s was written by a newer release of Tarn; upgrade",
                     reader->path);
    } else if (version != AUDIT_VERSION ||
               json_unpack(json, "{s:I,s:I,s:s,s:s,s:s,s:s,s:s,s:s}", "time_ms", &time_ms, "size",
                           &size, "batch", &batch, "store", &store, "outcome", &entry.outcome,
                           "table", &entry.table, "key", &entry.key, "reason", &entry.reason) < 0) {
        reader->damaged++;
    } else {
        entry.time_ms = time_ms;
        entry.size = (uint64_t)size;
        visit_if_under(reader, store, batch, entry, visit);
    }
    json_decref(json);
    return rc;
}

static int read_lines(struct reader *reader, FILE *file, off_t end, line_fn visit,
                      struct err *err) {
    char *line = xmalloc(MAX_LINE_BYTES);
    int rc = fseeko(file, 0, SEEK_SET);
    reader->damaged = 0;
    while (rc == 0 && ftello(file) < end && fgets(line, MAX_LINE_BYTES, file))
        if (read_line(reader, line, visit, err) < 0) {
            free(line);
            return -1;
        }
    if (rc < 0 || ferror(file))
        rc = err_sys(err, errno, "cannot read %s", reader->path);
    free(line);
    return rc;
}

static void match_intent(struct reader *reader, const char *id, const struct audit_entry *entry) {
    if (text_equal(entry->outcome, AUDIT_INTENDED))
        key_set_add(&reader->unsettled, id);
    else
        key_set_remove(&reader->unsettled, id);
}

static void give_entry(struct reader *reader, const char *id, const struct audit_entry *entry) {
    bool settled =
        text_equal(entry->outcome, AUDIT_INTENDED) && !key_set_has(&reader->unsettled, id);
    if (!settled && entry->time_ms >= reader->since_ms)
        reader->each(reader->context, entry);
}

/* Reads twice, so that memory grows only with the intents that were never settled. */
static int read_file(struct reader *reader, FILE *file, struct err *err) {
    struct stat status;
    if (lock_file(fileno(file), LOCK_SH) < 0 || fstat(fileno(file), &status) < 0 ||
        lock_file(fileno(file), LOCK_UN) < 0)
        return err_sys(err, errno, "cannot read %s", reader->path);
    if (read_lines(reader, file, status.st_size, match_intent, err) < 0 ||
        read_lines(reader, file, status.st_size, give_entry, err) < 0)
        return -1;
    if (reader->damaged > 0)
        log_warn("%s: skipped %" PRIu64 " damaged line(s)", reader->path, reader->damaged);
    return 0;
}

int audit_read(const char *state_dir, const char *address, int64_t since_ms, audit_fn each,
               void *context, struct err *err) {
    char *path = log_path(state_dir);
    struct reader reader = {
        .path = path, .address = address, .since_ms = since_ms, .each = each, .context = context};
    int rc = 0;
    FILE *file = fopen(path, "re");
    if (file) {
        rc = read_file(&reader, file, err);
        (void)fclose(file);
    } else if (errno != ENOENT) {
        rc = err_sys(err, errno, "cannot read %s", path);
    }
    key_set_free(&reader.unsettled);
    free(path);
    return rc;
}
