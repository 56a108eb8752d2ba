/* gc/delete/deleter.h: what all deletes and restores in one source share: the pace, the figures,
 * and the way to the mount. Any call may overlap any other, except deleter_free(). */
#pragma once

#include "gc/delete/pace.h"
#include "gc/model/context.h"

struct deleter {
    const struct source *source;
    struct store *store;
    struct clock *clock;
    struct gc_hooks hooks;
    char *state_dir;
    struct pace pace;
    _Atomic uint64_t deleted_files, deleted_bytes, failed_deletes, queued;
    struct latency delete_time;
    _Atomic bool enforces_if_absent; /* the store has been seen to */
};

/* Does no I/O. Borrows the source and the clock, and copies the rest. `hooks` may be NULL. */
struct deleter *deleter_new(const char *state_dir, const struct source *source,
                            const struct gc_hooks *hooks, struct clock *clock);
void deleter_free(struct deleter *deleter);

struct deleter_stats {
    uint64_t deleted_files, deleted_bytes, failed_deletes, queued;
    double deletes_per_second;          /* over the last minute */
    struct latency_summary delete_time; /* of one request */
};

void deleter_stats(struct deleter *deleter, struct deleter_stats *out);

/* The later of the host's clock and the store's. An expiry is set by this one and judged by the
 * earlier one, so that no skew shortens it. */
int64_t deleter_later_ms(const struct deleter *deleter);
/* When something that is written now and lasts `duration_ms` expires. */
int64_t deleter_expiry_ms(const struct deleter *deleter, int64_t duration_ms);

/* Tells the mount, if there is one, that the key has gone or is back. */
void deleter_announce(const struct deleter *deleter, const char *key, bool exists);

/* Writes an object of Tarn's own, and tells the mount. */
int deleter_put(const struct deleter *deleter, enum store_priority priority, const char *key,
                const char *text, struct err *err);
/* Removes objects of Tarn's own that expire anyway, so a failure is only logged. */
void deleter_discard(const struct deleter *deleter, const char *table, const struct strings *keys);
