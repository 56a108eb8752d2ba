#include "fs/write/stream.h"

#include "base/mem.h"
#include "base/text.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* Parts double in size after each tenth of the number that the store allows. On S3, 10,000 of them
 * hold 7.8 TiB, and none passes 5 GiB. */
enum { PART_SIZES = 10 };

enum part_state { PART_UNSENT, PART_QUEUED, PART_SENDING, PART_SENT };

struct part {
    enum part_state state;
    bool changed;     /* from the origin */
    uint64_t written; /* since it was last queued, so no byte written is sent more than twice */
    uint64_t summed;  /* so many of its first bytes were written in order, and have this CRC-32 */
    uint32_t crc;
    char *receipt;
};

struct part_job {
    struct stream *stream;
    size_t index;
};

struct range stream_part_range(const struct store_caps *caps, size_t index) {
    size_t of_one_size = caps->most_parts / PART_SIZES;
    uint64_t size = PART_SIZE << (index / of_one_size);
    uint64_t start = (size - PART_SIZE) * of_one_size + index % of_one_size * size;
    return (struct range){start, start + size};
}

static struct range part_range(const struct stream *stream, size_t index) {
    if (stream->equal_size)
        return (struct range){index * stream->equal_size, (index + 1) * stream->equal_size};
    return stream_part_range(&stream->writer->store->caps, index);
}

static size_t part_at(const struct stream *stream, uint64_t offset) {
    if (stream->equal_size)
        return offset / stream->equal_size;
    size_t first = 0, of_one_size = stream->writer->store->caps.most_parts / PART_SIZES;
    uint64_t size = PART_SIZE;
    for (; offset >= size * of_one_size; size *= 2, first += of_one_size)
        offset -= size * of_one_size;
    return first + offset / size;
}

/* One past the last part that the range reaches into. */
static size_t part_after(const struct stream *stream, struct range range) {
    return range.end > range.start ? part_at(stream, range.end - 1) + 1 : 0;
}

/* The result is good until the lock is dropped. */
static struct part *part_of(struct stream *stream, size_t index) {
    while (stream->part_count <= index)
        (void)ARRAY_ADD(stream->parts, stream->part_count);
    return &stream->parts[index];
}

static void mark_unsent(struct part *part) {
    part->state = PART_UNSENT;
    free(part->receipt);
    part->receipt = NULL;
}

/* No job may be under way. */
static struct upload *take_upload(struct stream *stream) {
    struct upload *upload = stream->upload;
    stream->upload = NULL;
    for (size_t i = 0; i < stream->part_count; i++)
        mark_unsent(&stream->parts[i]);
    return upload;
}

void stream_init(struct stream *stream, struct writer *writer, int fd) {
    *stream = (struct stream){.writer = writer, .fd = fd, .token = token_new()};
    stream->equal_size = writer->store->caps.equal_parts ? PART_SIZE : 0;
    lock_init(&stream->lock, LOCK_STREAM);
    pthread_cond_init(&stream->changed, NULL);
}

static void release_job(void *argument) {
    struct stream *stream = argument;
    upload_end(take_upload(stream));
    stream->release(stream);
}

void stream_close(struct stream *stream, void (*release)(struct stream *stream)) {
    lock_take(&stream->lock);
    stream->release = release;
    bool idle = stream->jobs == 0;
    bool unfinished = stream->upload != NULL;
    lock_release(&stream->lock);
    if (idle && unfinished)
        pool_submit(stream->writer->senders, release_job, stream);
    else if (idle)
        release(stream);
}

void stream_destroy(struct stream *stream) {
    if (stream->fd >= 0)
        close(stream->fd);
    object_free(&stream->origin);
    free(stream->traits.model_key);
    free(stream->aim);
    free(stream->parts);
    pthread_cond_destroy(&stream->changed);
    lock_destroy(&stream->lock);
}

static const char *destination(const struct stream *stream) {
    return stream->final_key ? stream->final_key : stream->aim;
}

static bool may_send(const struct stream *stream) {
    return destination(stream) && !stream->release && stream->failure.code == ERR_NONE &&
           (!stream->upload || text_equal(stream->upload->key, destination(stream)));
}

static void begin_upload(struct stream *stream) {
    char *key = xstrdup(destination(stream));
    struct token token = stream->token;
    struct traits traits = stream->traits;
    traits.model_key = xstrdup(traits.model_key);
    struct target target = {.key = key, .traits = &traits};
    target.copies_parts = stream->origin.size >= PART_SIZE;
    struct upload *upload = NULL;
    struct err err;
    stream->beginning = true;
    lock_release(&stream->lock);
    int rc = upload_begin(stream->writer, &target, &token, &upload, &err);
    free(traits.model_key);
    free(key);
    lock_take(&stream->lock);
    stream->beginning = false;
    stream->upload = upload;
    if (rc < 0)
        stream->failure = err;
    pthread_cond_broadcast(&stream->changed);
}

static void send_part(struct stream *stream, size_t index) {
    struct range range = part_range(stream, index);
    range.end = MIN(range.end, stream->size);
    bool in_origin = stream->final_key && stream->origin.key && !stream->parts[index].changed &&
                     range.end <= stream->origin.size;
    struct upload_part part = {
        .index = index,
        .body = {.fd = stream->fd, .offset = range.start, .length = range.end - range.start},
        .source = in_origin ? &stream->origin : NULL,
        .priority = stream->final_key ? STORE_WAITED : STORE_AHEAD,
    };
    part.body.has_crc = stream->parts[index].summed == part.body.length;
    part.body.crc = stream->parts[index].crc;
    const struct upload *upload = stream->upload;
    stream->parts[index].state = PART_SENDING;
    lock_release(&stream->lock);

    char *receipt = NULL;
    struct err err;
    int rc = upload_send(upload, &part, &receipt, &err);
    if (rc < 0 && in_origin && err.code != ERR_TRANSIENT) {
        /* The origin has gone, or the store copies no parts. The bytes are here too. */
        part.source = NULL;
        rc = upload_send(upload, &part, &receipt, &err);
    }

    lock_take(&stream->lock);
    stream->parts[index].state = rc < 0 ? PART_UNSENT : PART_SENT;
    stream->parts[index].receipt = receipt;
    if (rc < 0)
        stream->failure = err;
}

static void part_job(void *argument) {
    struct part_job job = *(struct part_job *)argument;
    struct stream *stream = job.stream;
    free(argument);
    lock_take(&stream->lock);
    while (stream->beginning)
        lock_wait(&stream->changed, &stream->lock);
    if (!stream->upload && may_send(stream))
        begin_upload(stream);
    if (stream->parts[job.index].state == PART_QUEUED) {
        if (may_send(stream) && part_range(stream, job.index).start < stream->size)
            send_part(stream, job.index);
        else
            mark_unsent(&stream->parts[job.index]);
    }
    bool last = --stream->jobs == 0 && stream->release;
    pthread_cond_broadcast(&stream->changed);
    lock_release(&stream->lock);
    if (last)
        release_job(stream);
}

static void queue_part(struct stream *stream, size_t index) {
    struct part *part = part_of(stream, index);
    if (part->state != PART_UNSENT)
        return;
    part->state = PART_QUEUED;
    part->written = 0;
    struct part_job *job = xmalloc(sizeof *job);
    *job = (struct part_job){stream, index};
    stream->jobs++;
    pool_submit(stream->writer->senders, part_job, job);
}

void stream_aim(struct stream *stream, const char *key) {
    text_assign(&stream->aim, key);
}

bool stream_is_sending(const struct stream *stream, struct range range) {
    for (size_t i = part_at(stream, range.start);
         i < MIN(part_after(stream, range), stream->part_count); i++)
        if (stream->parts[i].state == PART_SENDING)
            return true;
    return false;
}

void stream_touch(struct stream *stream, struct range range) {
    for (size_t i = part_at(stream, range.start); i < part_after(stream, range); i++) {
        struct part *part = part_of(stream, i);
        part->changed = true;
        if (range.start < part_range(stream, i).start + part->summed)
            part->summed = part->crc = 0;
        if (part->state == PART_SENT)
            mark_unsent(part);
    }
}

static void abort_job(void *upload) {
    upload_end(upload);
}

void stream_advance(struct stream *stream, struct range range, const char *bytes) {
    if (stream->upload && stream->jobs == 0 && !text_equal(stream->upload->key, stream->aim))
        pool_submit(stream->writer->senders, abort_job, take_upload(stream));
    for (size_t i = part_at(stream, range.start); i < part_after(stream, range); i++) {
        struct range whole = part_range(stream, i);
        struct part *part = part_of(stream, i);
        uint64_t start = MAX(range.start, whole.start), length = MIN(range.end, whole.end) - start;
        part->written += length;
        if (start == whole.start + part->summed) {
            part->crc = libdeflate_crc32(part->crc, bytes + (start - range.start), length);
            part->summed += length;
        }
        if (part->written >= whole.end - whole.start && whole.end <= stream->size &&
            i < stream->writer->store->caps.most_parts && may_send(stream))
            queue_part(stream, i);
    }
}

void stream_settle(struct stream *stream, const struct object *origin) {
    object_free(&stream->origin);
    stream->origin = object_copy(origin);
    for (size_t i = 0; i < stream->part_count; i++)
        stream->parts[i].changed = false;
}

static void wait_for_jobs(struct stream *stream) {
    while (stream->jobs > 0)
        lock_wait(&stream->changed, &stream->lock);
}

void stream_discard(struct stream *stream) {
    /* The failure makes the parts that are still queued stand down. */
    err_set(&stream->failure, ERR_CANCELLED, "the upload was given up");
    wait_for_jobs(stream);
    stream->failure.code = ERR_NONE;
    struct upload *upload = take_upload(stream);
    lock_release(&stream->lock);
    upload_end(upload);
    lock_take(&stream->lock);
}

static int send_and_complete(struct stream *stream, const struct target *target, char **etag,
                             struct err *err) {
    size_t count = part_after(stream, (struct range){0, stream->size});
    stream->failure.code = ERR_NONE;
    for (size_t i = 0; i < count; i++)
        queue_part(stream, i);
    wait_for_jobs(stream);
    if (stream->failure.code != ERR_NONE) {
        *err = stream->failure;
        return -1;
    }
    struct strings receipts = {0};
    for (size_t i = 0; i < count; i++)
        strings_add(&receipts, stream->parts[i].receipt);
    struct upload *upload = stream->upload;
    lock_release(&stream->lock);
    int rc = upload_complete(upload, &receipts, target, etag, err);
    strings_free(&receipts);
    lock_take(&stream->lock);
    return rc;
}

/* The store has dropped the upload (a lifecycle rule, a conflict) or disowns one of its parts. */
static bool needs_new_upload(const struct err *err) {
    return err->code == ERR_NOT_FOUND || err->code == ERR_BUSY || err->code == ERR_INVALID;
}

/* A file that needs more equal parts than the store allows is sent again in larger ones. */
static void widen_parts(struct stream *stream) {
    unsigned most = stream->writer->store->caps.most_parts;
    if (!stream->equal_size || stream->size <= stream->equal_size * most)
        return;
    stream_discard(stream);
    stream->equal_size = roundup(howmany(stream->size, most), MIB);
    stream->part_count = 0;
    stream_touch(stream, (struct range){0, stream->size});
}

int stream_finish(struct stream *stream, const struct target *target, char **etag,
                  struct err *err) {
    while (stream->beginning)
        lock_wait(&stream->changed, &stream->lock);
    if (stream->upload && !text_equal(stream->upload->key, target->key))
        stream_discard(stream);
    widen_parts(stream);
    stream->final_key = target->key;
    int rc = send_and_complete(stream, target, etag, err);
    stream_discard(stream);
    if (rc < 0 && needs_new_upload(err)) {
        rc = send_and_complete(stream, target, etag, err);
        stream_discard(stream);
    }
    stream->final_key = NULL;
    return rc;
}
