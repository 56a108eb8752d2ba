/* table/prefetch.h: fetches many objects or ranges at once, in bounded memory, and hands their
 * bytes over in the order asked for. One thread at a time may use a queue. */
#pragma once

#include "backend/store.h"

struct prefetch;

struct prefetch *prefetch_new(struct store *store, enum store_priority priority);
/* Cancels what is left. NULL is fine. */
void prefetch_free(struct prefetch *queue);

/* Asks for a range that lies inside that version of the object, which the queue borrows. */
void prefetch_add(struct prefetch *queue, const struct object *object, uint64_t offset,
                  uint64_t length);

/* Waits for the next piece. A piece is never empty and never spans two ranges, so a range is over
 * once its length has come. The bytes last until the next call. A piece that fails sets *length
 * too, so that the caller can go on past it. */
int prefetch_next(struct prefetch *queue, const char **bytes, size_t *length, struct err *err);

/* Takes all of the next range, which is `length` bytes long. */
int prefetch_take(struct prefetch *queue, void *bytes, size_t length, struct err *err);
