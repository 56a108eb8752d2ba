#include "table/iceberg/manifest.h"

#include "base/codec/avro.h"
#include "base/mem.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_PATH_LENGTH = 8192 };
enum { STATUS_EXISTING, STATUS_ADDED, STATUS_DELETED };
enum { CONTENT_DATA, CONTENT_POSITION_DELETES, CONTENT_EQUALITY_DELETES };

enum { LIST_PATH, LIST_LENGTH, LIST_ADDED, LIST_EXISTING, LIST_SEQUENCE };
static const struct avro_field list_fields[] = {
    [LIST_PATH] = {AVRO_TOP, 500, "manifest_path", AVRO_TEXT, true},
    [LIST_LENGTH] = {AVRO_TOP, 501, "manifest_length", AVRO_NUMBER, false},
    [LIST_ADDED] = {AVRO_TOP, 504, "added_files_count", AVRO_NUMBER, false},
    [LIST_EXISTING] = {AVRO_TOP, 505, "existing_files_count", AVRO_NUMBER, false},
    [LIST_SEQUENCE] = {AVRO_TOP, 515, "sequence_number", AVRO_NUMBER, false},
};

enum {
    ENTRY_STATUS,
    ENTRY_SEQUENCE,
    ENTRY_FILE,
    ENTRY_PATH,
    ENTRY_CONTENT,
    ENTRY_SIZE,
    ENTRY_PARTITION,
    ENTRY_TARGET
};
static const struct avro_field entry_fields[] = {
    [ENTRY_STATUS] = {AVRO_TOP, 0, "status", AVRO_NUMBER, true},
    [ENTRY_SEQUENCE] = {AVRO_TOP, 3, "sequence_number", AVRO_NUMBER, false},
    [ENTRY_FILE] = {AVRO_TOP, 2, "data_file", AVRO_RECORD, true},
    [ENTRY_PATH] = {ENTRY_FILE, 100, "file_path", AVRO_TEXT, true},
    [ENTRY_CONTENT] = {ENTRY_FILE, 134, "content", AVRO_NUMBER, false},
    [ENTRY_SIZE] = {ENTRY_FILE, 104, "file_size_in_bytes", AVRO_NUMBER, false},
    [ENTRY_PARTITION] = {ENTRY_FILE, 102, "partition", AVRO_FINGERPRINT, false},
    [ENTRY_TARGET] = {ENTRY_FILE, 143, "referenced_data_file", AVRO_TEXT, false},
};

/* A digest in the making. An entry that is not understood does not end it. */
struct maker {
    struct buf *out;
    struct err fault; /* the last such */
};

static bool is_path(const struct avro_value *value) {
    return value->length > 0 && value->length <= MAX_PATH_LENGTH &&
           !memchr(value->text, '\0', value->length);
}

/* Whether an entry was begun. */
static bool put_path(struct maker *maker, const struct avro_value *path) {
    if (is_path(path))
        digest_put_text(maker->out, path->text, path->length);
    else
        err_set(&maker->fault, ERR_CORRUPT, "it holds a path that is empty, too long or has a NUL");
    return is_path(path);
}

static int check_room(const struct maker *maker, struct err *err) {
    if (maker->out->length <= MANIFEST_MAX_BYTES)
        return 0;
    return err_set(err, ERR_UNSUPPORTED, "its paths take more than %s",
                   format_size(MANIFEST_MAX_BYTES).text);
}

static int64_t given(const struct avro_value *value) {
    return value->present ? MAX(value->number, -1) : -1;
}

static void put_list_numbers(struct buf *out, struct list_entry entry) {
    digest_put_number(out, entry.length);
    digest_put_number(out, entry.files);
    digest_put_number(out, entry.counted);
    digest_put_number(out, entry.sequence);
}

void manifest_list_put(struct buf *out, struct list_entry entry) {
    digest_put_text(out, entry.path, strlen(entry.path));
    put_list_numbers(out, entry);
}

static int put_list_entry(void *context, const struct avro_value *values, struct err *err) {
    struct maker *maker = context;
    if (!put_path(maker, &values[LIST_PATH]))
        return 0;
    int64_t added = MIN(given(&values[LIST_ADDED]), INT32_MAX);
    int64_t existing = MIN(given(&values[LIST_EXISTING]), INT32_MAX);
    put_list_numbers(maker->out, (struct list_entry){.length = given(&values[LIST_LENGTH]),
                                                     .files = MAX(added, 0) + MAX(existing, 0),
                                                     .counted = added >= 0 && existing >= 0,
                                                     .sequence = given(&values[LIST_SEQUENCE])});
    return check_room(maker, err);
}

bool manifest_list_next(struct digest *digest, struct list_entry *out) {
    if (!digest_more(digest))
        return false;
    out->path = digest_text(digest);
    out->length = digest_number(digest);
    out->files = digest_number(digest);
    out->counted = digest_number(digest);
    out->sequence = digest_number(digest);
    return true;
}

static int put_entry(void *context, const struct avro_value *values, struct err *err) {
    struct maker *maker = context;
    int64_t status = values[ENTRY_STATUS].number, content = values[ENTRY_CONTENT].number;
    if (status < STATUS_EXISTING || status > STATUS_DELETED)
        err_set(&maker->fault, ERR_UNSUPPORTED, "an entry has the unknown status %" PRId64, status);
    if (content < CONTENT_DATA || content > CONTENT_EQUALITY_DELETES)
        err_set(&maker->fault, ERR_UNSUPPORTED, "an entry has the unknown content %" PRId64,
                content);
    if (status == STATUS_DELETED || !put_path(maker, &values[ENTRY_PATH]))
        return 0;
    bool inherits = status == STATUS_ADDED && !values[ENTRY_SEQUENCE].present;
    int64_t sequence = inherits ? SEQUENCE_INHERITED : given(&values[ENTRY_SEQUENCE]);
    const struct avro_value *target = &values[ENTRY_TARGET];
    bool targeted = content == CONTENT_POSITION_DELETES && is_path(target);
    digest_put_number(maker->out, content);
    digest_put_number(maker->out, MAX(values[ENTRY_SIZE].number, 0));
    digest_put_number(maker->out, values[ENTRY_PARTITION].number);
    /* A negative number would take ten bytes. */
    digest_put_number(maker->out, MIN(sequence, INT64_MAX / 2) - SEQUENCE_INHERITED);
    digest_put_text(maker->out, targeted ? target->text : "", targeted ? target->length : 0);
    return check_room(maker, err);
}

bool manifest_next(struct digest *digest, struct manifest_entry *out) {
    if (!digest_more(digest))
        return false;
    out->path = digest_text(digest);
    int64_t content = digest_number(digest);
    out->kind = content == CONTENT_DATA ? REF_DATA : REF_DELETES;
    out->by_equality = content == CONTENT_EQUALITY_DELETES;
    out->size = (uint64_t)digest_number(digest);
    out->partition = (uint64_t)digest_number(digest);
    out->sequence = digest_number(digest) + SEQUENCE_INHERITED;
    out->target = digest_text(digest);
    return true;
}

static int make(const struct buf *content, const struct avro_field *fields, size_t count,
                avro_record_fn put, struct buf *out, struct err *err) {
    struct maker maker = {.out = out};
    if (avro_read(content->data, content->length, fields, count, put, &maker, err) < 0)
        return -1;
    if (maker.fault.code == ERR_NONE)
        return 0;
    *err = maker.fault;
    return -1;
}

int manifest_list_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                         struct err *err) {
    (void)context;
    (void)index;
    return make(content, list_fields, COUNT_OF(list_fields), put_list_entry, out, err);
}

int manifest_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                    struct err *err) {
    (void)context;
    (void)index;
    return make(content, entry_fields, COUNT_OF(entry_fields), put_entry, out, err);
}
