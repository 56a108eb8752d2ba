/* base/hash.h: what Tarn adds to uthash. */
#pragma once

#include "base/mem.h"

#include <uthash.h>

/* For items that end in `char name[]`, which is their key: finds one, or adds it zeroed. */
#define HASH_FIND_OR_ADD(head, text, out)                                                          \
    do {                                                                                           \
        size_t length_ = strlen(text);                                                             \
        HASH_FIND(hh, head, text, length_, out);                                                   \
        if (!(out)) {                                                                              \
            (out) = xcalloc(1, sizeof *(out) + length_ + 1);                                       \
            memcpy((out)->name, text, length_ + 1);                                                \
            HASH_ADD_KEYPTR(hh, head, (out)->name, length_, out);                                  \
        }                                                                                          \
    } while (0)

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
