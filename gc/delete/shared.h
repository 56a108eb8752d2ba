/* gc/delete/shared.h: what the jobs of one deleter share. For gc/delete/ and gc/undo/ only. */
#ifndef TARN_GC_DELETE_SHARED_H
#define TARN_GC_DELETE_SHARED_H

#include "gc/delete/pace.h"
#include "gc/deleter.h"

struct deleter {
    const struct source *source;
    struct store *store;
    struct clock *clock;
    struct gc_hooks hooks;
    char *state_dir;
    struct pace pace;
    _Atomic uint64_t deleted_files, deleted_bytes, failed_deletes, queued;
    struct latency delete_time;
};

/* The later of the host's clock and the store's. An expiry is set by this one and judged by the
 * earlier one, so that no skew shortens it. */
int64_t deleter_later_ms(const struct deleter *deleter);
/* When something that is written now and lasts `duration_ms` expires. */
int64_t deleter_expiry_ms(const struct deleter *deleter, int64_t duration_ms);

/* Tells the mount, if there is one, that the key has gone or is back. */
void deleter_announce(const struct deleter *deleter, const char *key, bool exists);

/* Removes objects of Tarn's own that expire anyway, so a failure is only logged. */
void deleter_discard(const struct deleter *deleter, const char *table, const struct strings *keys);

#endif
