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

/* Each of these concerns the failure at `key`, or if that is a folder's, those under it. */

/* It has been written or removed after all. */
void failures_clear(struct failures *failures, const char *key);
/* The errno of one, or 0. */
int failures_find(const struct failures *failures, const char *key);
/* The same, but gives each only once. */
int failures_report(struct failures *failures, const char *key);

void failures_free(struct failures *failures);

#endif
