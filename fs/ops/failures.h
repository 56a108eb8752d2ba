/* fs/ops/failures.h: files whose close() failed. Some engines ignore that, and would go on to
 * rename the file or to commit a version that names it. Threads: the caller locks. */
#ifndef TARN_FS_OPS_FAILURES_H
#define TARN_FS_OPS_FAILURES_H

#include <stddef.h>

/* `{0}` is an empty one. Only the latest thousand are kept. */
struct failures {
    struct failure *items;
    size_t count;
};

void failures_add(struct failures *failures, const char *key, int error);
/* The key has been written or removed after all. */
void failures_clear(struct failures *failures, const char *key);
/* The errno of a failure at this key, or if it is a folder's, under it; else 0. Forgets those, so
 * that each is reported once. */
int failures_take(struct failures *failures, const char *key);
void failures_free(struct failures *failures);

#endif
