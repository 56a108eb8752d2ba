/* fs/tree/ask.h: one operation's questions to the tree. An operation is first tried on the thread
 * that got it from the kernel, which must not wait, and if need be run again on a worker. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Functions that take an ask return 0, an errno, or this, if they would have to wait but may not.
 * One that waits lets go of the tree's lock meanwhile. */
enum { MUST_WAIT = -1 };

/* How often a waiting thread looks whether its answer is still wanted. */
enum { ASK_POLL_US = 100 * 1000 };

struct ask {
    int64_t at_us; /* when the operation began: an answer must have been fresh then */
    bool may_wait;
    bool strict;          /* nothing from before `at_us` will do */
    bool store_is_silent; /* set by the tree: this once, an old answer will do */
    bool tried_flat; /* set by the tree: it has waited for a flat listing, and will not again */
    atomic_bool abandoned; /* set by any thread: a wait ends with EINTR */
};
