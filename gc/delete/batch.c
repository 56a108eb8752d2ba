#include "gc/delete/batch.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/reserved.h"
#include "gc/model/work.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void batch_add(struct batch *batch, const struct planned_file *file) {
    *ARRAY_ADD(batch->files, batch->count) = (struct batch_file){
        .object = object_copy(&file->object),
        .reason = xstrdup(file->reason),
        .versions = file->versions,
    };
}

void batch_free(struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        object_free(&batch->files[i].object);
        free(batch->files[i].reason);
        free(batch->files[i].trouble);
        free(batch->files[i].copy);
    }
    free(batch->files);
    *batch = (struct batch){0};
}

size_t batch_count(const struct batch *batch, enum fate fate) {
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++)
        count += batch->files[i].fate == fate;
    return count;
}

void batch_file_settle(struct batch_file *file, enum fate fate, const char *trouble) {
    file->fate = fate;
    if (trouble) {
        text_assign(&file->trouble, trouble);
    }
}

void batch_settle(struct batch *batch, enum fate fate, const char *trouble) {
    for (size_t i = 0; i < batch->count; i++)
        if (batch->files[i].fate == FATE_PENDING)
            batch_file_settle(&batch->files[i], fate, trouble);
}

static int compare_with_object(const void *key, const void *object) {
    return strcmp(key, ((const struct object *)object)->key);
}

static void compare_with_page(struct batch_file *file, const struct listing *page) {
    const struct object *then = &file->object;
    const struct object *now = page->count == 0 ? NULL
                                                : bsearch(then->key, page->objects, page->count,
                                                          sizeof *now, compare_with_object);
    if (!now)
        batch_file_settle(file, file->sent ? FATE_PENDING : FATE_VANISHED, NULL);
    else if (!text_equal(now->etag, then->etag) || now->mtime_ms > then->mtime_ms)
        batch_file_settle(file, FATE_KEPT, "it was written again after the listing");
}

/* Text that sorts just before `key`: all but its last character. */
static char *just_before(const char *key) {
    size_t length = strlen(key) - 1;
    while (length > 0 && ((unsigned char)key[length] & 0xc0) == 0x80)
        length--;
    return xstrndup(key, length);
}

/* Gets the page on which `key` is, or would be. */
static int list_from(struct store *store, const char *table, const char *key, struct listing *out,
                     struct err *err) {
    char *start = just_before(key);
    char *token = NULL;
    int rc = 0;
    for (;;) {
        struct store_request request = {
            .op = STORE_LIST,
            .priority = STORE_BACKGROUND,
            .key = table,
            .list = {.start_after = token || !*start ? NULL : start, .token = token}};
        rc = store_run(store, &request, err);
        *out = request.list.page;
        if (rc < 0 || !out->next ||
            (out->count > 0 && strcmp(out->objects[out->count - 1].key, key) >= 0))
            break;
        free(token);
        token = xstrdup(out->next);
        listing_free(out);
    }
    free(token);
    free(start);
    return rc;
}

static bool page_covers(const struct listing *page, const char *first, const char *key) {
    return strcmp(key, first) >= 0 &&
           (!page->next || strcmp(key, page->objects[page->count - 1].key) <= 0);
}

static bool is_reserved(const struct batch_file *file, const char *table) {
    return text_starts_with(file->object.key + strlen(table), RESERVED_FOLDER);
}

static bool is_orphan(const struct batch_file *file, const char *table) {
    return file->versions.last == FORMAT_UNSET && !is_reserved(file, table);
}

int batch_look_again(struct batch *batch, const struct deleter *deleter, const char *table,
                     bool only_orphans, struct err *err) {
    struct listing page = {0};
    const char *first = NULL; /* the key for which the page was asked */
    for (size_t i = 0; i < batch->count; i++) {
        struct batch_file *file = &batch->files[i];
        if (file->fate != FATE_PENDING || (only_orphans && !is_orphan(file, table)))
            continue;
        if (!first || !page_covers(&page, first, file->object.key)) {
            listing_free(&page);
            first = file->object.key;
            if (list_from(deleter->store, table, first, &page, err) < 0)
                return -1;
        }
        compare_with_page(file, &page);
    }
    listing_free(&page);
    return 0;
}

struct sending {
    struct deleter *deleter;
    struct store_deletion *items;
    size_t count, size;
    const char *prune_below;
    struct err *errors; /* one for each request */
};

static void send_request(void *context, size_t index) {
    struct sending *sending = context;
    struct deleter *deleter = sending->deleter;
    size_t first = index * sending->size;
    struct store_request request = {.op = STORE_DELETE,
                                    .priority = STORE_BACKGROUND,
                                    .remove = {.items = sending->items + first,
                                               .count = MIN(sending->size, sending->count - first),
                                               .prune_below = sending->prune_below}};
    int64_t started_us = deleter->clock->steady_us(deleter->clock);
    struct err err;
    if (store_run(deleter->store, &request, &err) < 0)
        sending->errors[index] = err;
    latency_record(&deleter->delete_time, deleter->clock->steady_us(deleter->clock) - started_us);
}

static enum fate fate_of(enum err_code result) {
    if (result == ERR_NONE)
        return FATE_DELETED;
    if (result == ERR_STALE)
        return FATE_KEPT;
    return err_may_pass(result) ? FATE_PENDING : FATE_FAILED;
}

/* Tarn's own folders never outlive their files, whatever the table's format. */
static const char *prune_below(const struct batch *batch, const struct delete_job *job) {
    for (size_t i = 0; i < batch->count; i++)
        if (!is_reserved(&batch->files[i], job->table))
            return batch->sheltered ? NULL : job->prune_below;
    return job->table;
}

struct batch_reply batch_send(struct batch *batch, struct deleter *deleter,
                              const struct delete_job *job, size_t size) {
    struct sending sending = {
        .deleter = deleter, .size = size, .prune_below = prune_below(batch, job)};
    sending.items = xcalloc(batch->count, sizeof *sending.items);
    for (size_t i = 0; i < batch->count; i++)
        if (batch->files[i].fate == FATE_PENDING)
            sending.items[sending.count++] = (struct store_deletion){
                .key = batch->files[i].object.key, .if_match = batch->files[i].object.etag};
    size_t requests = (sending.count + size - 1) / size;
    sending.errors = xcalloc(requests, sizeof *sending.errors);
    work_each_request(requests, send_request, &sending);

    struct batch_reply reply = {0};
    for (size_t i = 0, item = 0; i < batch->count; i++) {
        struct batch_file *file = &batch->files[i];
        if (file->fate != FATE_PENDING)
            continue;
        const struct err *whole = &sending.errors[item / size];
        const struct store_deletion *own = &sending.items[item++];
        enum err_code result = whole->code != ERR_NONE ? whole->code : own->result;
        if (whole->code != ERR_NONE && reply.err.code == ERR_NONE)
            reply.err = *whole;
        reply.throttled |= result == ERR_THROTTLED;
        file->sent = true;
        batch_file_settle(file, fate_of(result),
                          whole->code != ERR_NONE ? whole->msg : own->reason);
        if (result == ERR_NONE) {
            reply.deleted++;
            deleter_announce(deleter, file->object.key, false);
        }
    }
    free(sending.errors);
    free(sending.items);
    return reply;
}
