#include "table/prefetch.h"

#include "base/lock.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 2 << 20, MAX_PIECES = 32, MAX_BYTES = 8 << 20 };

struct range {
    const struct object *object;
    uint64_t offset, length; /* what has not been requested yet */
};

struct piece {
    struct store_request request;
    char *bytes;
    size_t received;
    bool done; /* under the queue's mutex */
};

struct prefetch {
    struct store *store;
    enum store_priority priority;
    struct lock lock;
    pthread_cond_t finished;
    struct range *ranges;
    size_t range_count, next_range;
    struct piece pieces[MAX_PIECES]; /* a ring, from `taken` to `started` */
    size_t taken, started, bytes_ahead;
    char *handed_over;
};

struct prefetch *prefetch_new(struct store *store, enum store_priority priority) {
    struct prefetch *queue = xcalloc(1, sizeof *queue);
    queue->store = store;
    queue->priority = priority;
    lock_init(&queue->lock, LOCK_PREFETCH);
    pthread_cond_init(&queue->finished, NULL);
    return queue;
}

static void receive(struct store_request *request, const void *bytes, size_t length) {
    struct piece *piece = CONTAINER_OF(request, struct piece, request);
    if (piece->received + length <= request->get.length)
        memcpy(piece->bytes + piece->received, bytes, length);
    piece->received += length;
}

static void finish(struct store_request *request) {
    struct prefetch *queue = request->context;
    lock_take(&queue->lock);
    CONTAINER_OF(request, struct piece, request)->done = true;
    pthread_cond_signal(&queue->finished);
    lock_release(&queue->lock);
}

static void start_pieces(struct prefetch *queue) {
    while (queue->next_range < queue->range_count && queue->started - queue->taken < MAX_PIECES &&
           queue->bytes_ahead < MAX_BYTES) {
        struct range *range = &queue->ranges[queue->next_range];
        size_t length = range->length < PIECE_BYTES ? range->length : PIECE_BYTES;
        struct piece *piece = &queue->pieces[queue->started++ % MAX_PIECES];
        *piece = (struct piece){.bytes = xmalloc(length)};
        piece->request = (struct store_request){
            .op = STORE_GET,
            .priority = queue->priority,
            .key = range->object->key,
            .get = {.etag = range->object->etag,
                    .offset = range->offset,
                    .length = length,
                    .sink = receive},
            .done = finish,
            .context = queue,
        };
        range->offset += length;
        range->length -= length;
        queue->next_range += range->length == 0;
        queue->bytes_ahead += length;
        queue->store->submit(queue->store, &piece->request);
    }
}

void prefetch_add(struct prefetch *queue, const struct object *object, uint64_t offset,
                  uint64_t length) {
    if (length > 0)
        *ARRAY_ADD(queue->ranges, queue->range_count) = (struct range){object, offset, length};
    start_pieces(queue);
}

/* The piece's slot stays as it is until more pieces are started. */
static const struct piece *take_piece(struct prefetch *queue) {
    struct piece *piece = &queue->pieces[queue->taken++ % MAX_PIECES];
    lock_take(&queue->lock);
    while (!piece->done)
        lock_wait(&queue->finished, &queue->lock);
    lock_release(&queue->lock);
    object_free(&piece->request.get.object);
    queue->bytes_ahead -= piece->request.get.length;
    free(queue->handed_over);
    queue->handed_over = piece->bytes;
    return piece;
}

int prefetch_next(struct prefetch *queue, const char **bytes, size_t *length, struct err *err) {
    start_pieces(queue);
    *length = 0;
    if (queue->taken == queue->started)
        return err_set(err, ERR_IO, "more bytes were taken than were asked for");
    const struct piece *piece = take_piece(queue);
    *length = piece->request.get.length;
    if (piece->request.err.code != ERR_NONE) {
        *err = piece->request.err;
        /* A failure of the store must not pass for a fault of the content. */
        if (err->code == ERR_CORRUPT || err->code == ERR_UNSUPPORTED)
            err->code = ERR_IO;
        return -1;
    }
    if (piece->received != piece->request.get.length)
        return err_set(err, ERR_STALE, "%s changed while it was read", piece->request.key);
    *bytes = piece->bytes;
    return 0;
}

int prefetch_take(struct prefetch *queue, void *bytes, size_t length, struct err *err) {
    for (size_t done = 0, size = 0; done < length; done += size) {
        const char *piece = "";
        if (prefetch_next(queue, &piece, &size, err) < 0)
            return -1;
        if (size > length - done)
            return err_set(err, ERR_IO, "a range was taken out of turn");
        memcpy((char *)bytes + done, piece, size);
    }
    return 0;
}

void prefetch_free(struct prefetch *queue) {
    if (!queue)
        return;
    for (size_t i = queue->taken; i < queue->started; i++)
        queue->store->cancel(queue->store, &queue->pieces[i % MAX_PIECES].request);
    while (queue->taken < queue->started)
        take_piece(queue);
    free(queue->handed_over);
    free(queue->ranges);
    pthread_cond_destroy(&queue->finished);
    lock_destroy(&queue->lock);
    free(queue);
}
