#include "gc/formats/iceberg/manifest.h"

#include "base/codec/avro.h"
#include "base/mem.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PATH_LENGTH = 8192 };
enum { STATUS_EXISTING, STATUS_ADDED, STATUS_DELETED };
enum { CONTENT_DATA, CONTENT_POSITION_DELETES, CONTENT_EQUALITY_DELETES };
enum { TAG_REMOVED, TAG_DATA, TAG_DELETES };

enum { LIST_PATH, LIST_LENGTH, LIST_ADDED, LIST_EXISTING, LIST_DELETED };
static const struct avro_field list_fields[] = {
    [LIST_PATH] = {AVRO_TOP, 500, "manifest_path", AVRO_TEXT, true},
    [LIST_LENGTH] = {AVRO_TOP, 501, "manifest_length", AVRO_NUMBER, false},
    [LIST_ADDED] = {AVRO_TOP, 504, "added_files_count", AVRO_NUMBER, false},
    [LIST_EXISTING] = {AVRO_TOP, 505, "existing_files_count", AVRO_NUMBER, false},
    [LIST_DELETED] = {AVRO_TOP, 506, "deleted_files_count", AVRO_NUMBER, false},
};

enum { ENTRY_STATUS, ENTRY_FILE, ENTRY_PATH, ENTRY_CONTENT, ENTRY_SIZE };
static const struct avro_field entry_fields[] = {
    [ENTRY_STATUS] = {AVRO_TOP, 0, "status", AVRO_NUMBER, true},
    [ENTRY_FILE] = {AVRO_TOP, 2, "data_file", AVRO_RECORD, true},
    [ENTRY_PATH] = {ENTRY_FILE, 100, "file_path", AVRO_TEXT, true},
    [ENTRY_CONTENT] = {ENTRY_FILE, 134, "content", AVRO_NUMBER, false},
    [ENTRY_SIZE] = {ENTRY_FILE, 104, "file_size_in_bytes", AVRO_NUMBER, false},
};

static int put_path(struct buf *out, const struct avro_value *path, struct err *err) {
    if (path->length == 0 || path->length > MAX_PATH_LENGTH ||
        memchr(path->text, '\0', path->length))
        return err_set(err, ERR_CORRUPT, "it holds a path that is empty, too long or has a NUL");
    if (out->length > MANIFEST_MAX_BYTES)
        return err_set(err, ERR_UNSUPPORTED, "its paths take more than %s",
                       format_size(MANIFEST_MAX_BYTES).text);
    digest_put_text(out, path->text, path->length);
    return 0;
}

static int put_list_entry(void *out, const struct avro_value *values, struct err *err) {
    if (put_path(out, &values[LIST_PATH], err) < 0)
        return -1;
    digest_put_number(out, values[LIST_LENGTH].present ? values[LIST_LENGTH].number : -1);
    int64_t entries = 0;
    for (size_t i = LIST_ADDED; i <= LIST_DELETED; i++)
        if (values[i].number > 0 && __builtin_add_overflow(entries, values[i].number, &entries))
            return err_set(err, ERR_CORRUPT, "its counts of files are out of range");
    digest_put_number(out, entries);
    return 0;
}

int manifest_list_digest(const struct buf *content, struct buf *out, struct err *err) {
    return avro_read(content->data, content->length, list_fields, COUNT_OF(list_fields),
                     put_list_entry, out, err);
}

bool manifest_list_next(struct digest *digest, struct list_entry *out) {
    if (!digest_more(digest))
        return false;
    out->path = digest_text(digest);
    out->length = digest_number(digest);
    out->entries = digest_number(digest);
    return true;
}

static int put_entry(void *out, const struct avro_value *values, struct err *err) {
    int64_t status = values[ENTRY_STATUS].number, content = values[ENTRY_CONTENT].number;
    if (status < STATUS_EXISTING || status > STATUS_DELETED)
        return err_set(err, ERR_UNSUPPORTED, "an entry has the unknown status %" PRId64, status);
    if (content < CONTENT_DATA || content > CONTENT_EQUALITY_DELETES)
        return err_set(err, ERR_UNSUPPORTED, "an entry has the unknown content %" PRId64, content);
    if (status == STATUS_DELETED) {
        digest_put_number(out, TAG_REMOVED);
        return 0;
    }
    digest_put_number(out, content == CONTENT_DATA ? TAG_DATA : TAG_DELETES);
    digest_put_number(out, values[ENTRY_SIZE].number > 0 ? values[ENTRY_SIZE].number : 0);
    return put_path(out, &values[ENTRY_PATH], err);
}

int manifest_digest(const struct buf *content, struct buf *out, struct err *err) {
    return avro_read(content->data, content->length, entry_fields, COUNT_OF(entry_fields),
                     put_entry, out, err);
}

bool manifest_next(struct digest *digest, struct manifest_entry *out) {
    if (!digest_more(digest))
        return false;
    int64_t tag = digest_number(digest);
    *out = (struct manifest_entry){.kind = tag == TAG_DATA ? REF_DATA : REF_DELETES};
    if (tag != TAG_REMOVED) {
        out->size = (uint64_t)digest_number(digest);
        out->path = digest_text(digest);
    }
    return true;
}
