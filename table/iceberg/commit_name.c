/* Commits to a table that has no catalog: whoever first writes v<N+1> has made the next version. */
#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/commit.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HINT_CHECKSUM ICEBERG_FOLDER ".version-hint.text.crc"
enum { MAX_HINT_BYTES = 4096 };

struct highest {
    int64_t number;
    char *name;
    size_t count; /* of the files with that number */
};

static int note_highest(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct highest *highest = context;
    for (size_t i = 0; i < page->count; i++) {
        const char *name = key_name(page->objects[i].key);
        int64_t number;
        if (iceberg_naming_of(name, &number) != NAMING_PATH || number < highest->number)
            continue;
        free(highest->name);
        *highest = (struct highest){number, xstrdup(name),
                                    number == highest->number ? highest->count + 1 : 1};
    }
    return 0;
}

static int find_highest(const struct format_scan *scan, const struct attempt *attempt,
                        struct highest *out, struct err *err) {
    *out = (struct highest){0};
    char *prefix = xasprintf("%sv", attempt->basis->folder_key);
    int rc = store_list(scan->store, scan->priority, prefix, true, NULL, note_highest, out, err);
    free(prefix);
    return rc;
}

/* The version hint. */
struct hint {
    struct object object; /* zeroed if there is none */
    int64_t number;       /* 0 if it is empty */
};

static int read_hint(const struct format_scan *scan, struct hint *out, struct err *err) {
    *out = (struct hint){0};
    char *key = xasprintf("%s" ICEBERG_HINT, scan->root);
    struct buf text = {0};
    int rc = store_read(scan->store, scan->priority, key, NULL, MAX_HINT_BYTES, &text, &out->object,
                        err);
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        buf_truncate(&text, text.length - 1);
    if (rc == 0 && text.length > 0 && !text_to_int64(text.data, text.length, &out->number))
        rc = err_set(err, ERR_UNSUPPORTED,
                     "its version hint is not a number, so its writers may commit in another way");
    buf_free(&text);
    free(key);
    return rc < 0 && err->code != ERR_NOT_FOUND ? -1 : 0;
}

int commit_find_by_name(const struct format_scan *scan, struct attempt *attempt, struct err *err) {
    struct hint hint;
    struct highest highest = {0};
    int rc = read_hint(scan, &hint, err) < 0 ? -1 : find_highest(scan, attempt, &highest, err);
    attempt->base_name = highest.name;
    if (rc == 0 && (highest.count != 1 || hint.number > highest.number))
        rc = err_set(err, ERR_STALE, "it is no longer clear which metadata file is current");
    object_free(&hint.object);
    return rc;
}

/* Hadoop's local file system would find the new hint at odds with the old one's checksum. */
static int remove_checksum(const struct format_scan *scan, struct expiry_outcome *out,
                           struct err *err) {
    char *key = xasprintf("%s" HINT_CHECKSUM, scan->root);
    struct object object = {0};
    int rc = store_head(scan->store, scan->priority, key, &object, err);
    if (rc == 0 && (rc = store_delete(scan->store, scan->priority, key, err)) == 0)
        strings_add(&out->removed, key);
    object_free(&object);
    free(key);
    return rc < 0 && err->code != ERR_NOT_FOUND ? -1 : 0;
}

/* Never backwards: a writer that has replaced the hint meanwhile may be further on. */
static void advance_hint(const struct format_scan *scan, int64_t number,
                         struct expiry_outcome *out) {
    struct hint hint;
    struct err err;
    int rc = read_hint(scan, &hint, &err);
    if (rc == 0 && hint.object.key && hint.number < number) {
        struct buf text = {0};
        buf_printf(&text, "%" PRId64, number);
        rc = remove_checksum(scan, out, &err);
        if (rc == 0)
            rc = attempt_put(scan, hint.object.key, &text, hint.object.key,
                             (struct store_condition){.if_match = hint.object.etag}, &err);
        strings_add(&out->written, hint.object.key);
        buf_free(&text);
    }
    if (rc < 0 && err.code != ERR_STALE && err.code != ERR_NOT_FOUND)
        out->note = xasprintf("the version hint lags until the next commit: %s", err.msg);
    object_free(&hint.object);
}

/* After a write that failed, the file that has the name shows whose commit it is. */
static enum expiry_end settle(const struct format_scan *scan, const struct expiry_draft *draft,
                              enum err_code code) {
    const struct buf *ours = &((const struct attempt *)draft->detail)->content;
    struct buf found = {0};
    struct err err;
    enum expiry_end end = EXPIRY_UNKNOWN;
    if (store_read(scan->store, scan->priority, draft->key, NULL, DOCUMENT_MAX_BYTES, &found, NULL,
                   &err) == 0)
        end = found.length == ours->length && memcmp(found.data, ours->data, ours->length) == 0
                  ? EXPIRY_COMMITTED
                  : EXPIRY_OUTRUN;
    /* With ERR_NOT_FOUND, later commits have removed the file whose attributes it was to take. */
    else if (code == ERR_EXISTS || code == ERR_NOT_FOUND)
        end = EXPIRY_OUTRUN;
    else if (err.code == ERR_NOT_FOUND && !err_may_pass(code) && code != ERR_CANCELLED)
        end = EXPIRY_FAILED;
    buf_free(&found);
    return end;
}

void commit_by_name(const struct format_scan *scan, const struct expiry_draft *draft,
                    struct expiry_outcome *out) {
    const struct attempt *attempt = draft->detail;
    if (attempt_write(scan, draft, (struct store_condition){.if_absent = true}, &out->why) < 0)
        out->end = settle(scan, draft, out->why.code);
    strings_add(&out->written, draft->key);
    if (out->end != EXPIRY_COMMITTED)
        return;
    int64_t number;
    iceberg_naming_of(attempt->name, &number);
    struct highest highest;
    struct err ignored; /* a rival that is missed here refuses the table at its next read */
    /* A writer with another codec takes another name, so both writes succeed. Tarn gives way. */
    if (find_highest(scan, attempt, &highest, &ignored) == 0 && highest.number == number &&
        highest.count > 1) {
        out->end = EXPIRY_OUTRUN;
        attempt_withdraw(scan, draft, out);
    } else {
        advance_hint(scan, number, out);
    }
    free(highest.name);
}
