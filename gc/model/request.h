/* gc/model/request.h: what a caller hands to gc.
 * A `prefix` is a key of the store that ends in '/', or "", at or under the source's own. Keys in
 * results are the store's too. */
#pragma once

#include "gc/model/policy.h"

struct gc;

/* How a mount takes part. Each may be NULL, and is called with no lock of gc held. */
struct gc_hooks {
    void *context;
    /* Holds the mount's commits to this table until end_batch(). False, with no end_batch() to
     * follow, if a folder above or inside it is being renamed: nothing may go now. */
    bool (*begin_batch)(void *context, const char *table);
    void (*end_batch)(void *context, const char *table);
    /* Inside a batch. False if the key is open; else it cannot be opened until end_batch(). */
    bool (*claim)(void *context, const char *key);
    /* The key was deleted, or (`exists`) brought back. */
    void (*changed)(void *context, const char *key, bool exists);
    /* The current version of its table dropped the key, or references it again. */
    void (*liveness)(void *context, const char *key, bool live);
};

/* Optional. Called often, from any thread but one at a time; `total` is 0 if it is not known.
 * False stops the work with ERR_CANCELLED. */
struct gc_progress {
    void *context;
    bool (*step)(void *context, const char *stage, uint64_t done, uint64_t total);
};

/* One command's question. */
struct gc_request {
    const char *prefix;
    const struct gc_policy *policy;
    const struct gc_progress *progress;
};

struct gc_span {
    int64_t first, last; /* versions, both included */
};

typedef void (*gc_file_fn)(void *context, const struct object *object);
