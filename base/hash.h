/* base/hash.h: what Tarn adds to uthash. */
#ifndef TARN_BASE_HASH_H
#define TARN_BASE_HASH_H

#include <uthash.h>

/* Empties a table whose handle is `hh`, and calls release() on each item. */
#define HASH_FREE_ALL(head, release)                                                               \
    do {                                                                                           \
        __typeof__(head) item_ = (head);                                                           \
        HASH_CLEAR(hh, head);                                                                      \
        while (item_) {                                                                            \
            __typeof__(head) next_ = item_->hh.next;                                               \
            release(item_);                                                                        \
            item_ = next_;                                                                         \
        }                                                                                          \
    } while (0)

#endif
