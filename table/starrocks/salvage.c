#include "table/starrocks/salvage.h"

#include "base/mem.h"
#include "table/folder.h"
#include "table/starrocks/decode.h"

#include <stdlib.h>
#include <string.h>

struct salvage {
    struct format_scan *scan;
    struct faults *faults;
    const struct object **objects; /* those that are left */
    size_t count, used;
};

static void report(struct format_scan *scan, const char *name, size_t length) {
    char *key = xasprintf("%sdata/%.*s", scan->root, (int)length, name);
    scan->sink->reference(scan, &(struct format_ref){.name = key,
                                                     .kind = REF_DATA,
                                                     .first = FORMAT_UNSET,
                                                     .last = FORMAT_UNSET,
                                                     .dropped_ms = FORMAT_OPEN});
    free(key);
}

static void report_names(struct format_scan *scan, struct digest names) {
    while (digest_more(&names)) {
        const char *name = digest_text(&names);
        report(scan, name, strlen(name));
    }
}

static struct lake_name name_of(const struct salvage *salvage, const struct object *object) {
    return lake_name_of(object->key + strlen(salvage->scan->root));
}

/* A file that does not decode gets no digest, so what is legible in it is reported at once. Names
 * are stored as plain text, so this also finds those in a field that Tarn does not know. */
static int make_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                       struct err *err) {
    const struct salvage *salvage = context;
    struct lake_name name = name_of(salvage, salvage->objects[index]);
    const char *text = buf_text(content);
    if (name.kind != LAKE_NEW_FORM &&
        lake_decode(&name, (struct lake_bytes){(const uint8_t *)text, content->length}, out, err) ==
            0)
        return 0;
    for (size_t at = 0; at < content->length; at++) {
        size_t length = lake_data_name_length(text + at);
        if (length > 0) {
            report(salvage->scan, text + at, length);
            at += length - 1;
        }
    }
    return err_set(err, ERR_CORRUPT, "it does not decode");
}

static int use_digest(void *context, size_t index, struct digest digest, const struct err *fault,
                      struct err *err) {
    (void)err;
    struct salvage *salvage = context;
    salvage->used = index + 1;
    if (fault && fault->code != ERR_NOT_FOUND)
        faults_note(salvage->faults, fault);
    for (struct lake_record record; lake_next_record(&digest, &record);) {
        report_names(salvage->scan, record.needed);
        report_names(salvage->scan, record.garbage);
    }
    return 0;
}

/* A failure of the store ends a job, so another begins after that file. */
static void read_all(struct salvage *salvage) {
    while (salvage->count > 0 && faults_allow_more(salvage->faults)) {
        struct digest_job job = {
            .objects = salvage->objects,
            .count = salvage->count,
            .max_size = LAKE_MAX_FILE_BYTES,
            .version = LAKE_DIGEST_VERSION,
            .context = salvage,
            .make = make_digest,
            .use = use_digest,
        };
        struct err fault;
        salvage->used = 0;
        if (digest_run(salvage->scan, &job, &fault) == 0)
            return;
        faults_note(salvage->faults, &fault);
        size_t passed = salvage->used + (salvage->used < salvage->count);
        salvage->objects += passed;
        salvage->count -= passed;
    }
}

static void salvage_folder(struct format_scan *scan, const char *path, struct faults *faults) {
    struct folder folder;
    struct err fault;
    if (folder_list(scan, path, faults->table, &folder, &fault) < 0)
        faults_note(faults, &fault);
    const struct object **objects = xcalloc(folder.count + 1, sizeof(const struct object *));
    struct salvage salvage = {.scan = scan, .faults = faults, .objects = objects};
    for (size_t i = 0; i < folder.count; i++) {
        enum lake_kind kind = name_of(&salvage, &folder.objects[i]).kind;
        if (kind != LAKE_UNKNOWN && kind != LAKE_LOCK)
            objects[salvage.count++] = &folder.objects[i];
    }
    read_all(&salvage);
    free(objects);
    folder_free(&folder);
}

void lake_salvage(struct format_scan *scan, struct faults *faults) {
    if (faults_allow_more(faults))
        salvage_folder(scan, "log/", faults);
    if (faults_allow_more(faults))
        salvage_folder(scan, "meta/", faults);
}
