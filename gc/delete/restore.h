/* gc/delete/restore.h: brings deleted files back, and never over an object. Any thread may call. */
#pragma once

#include "gc/discover/trash_batch.h"

/* Each fails with ERR_EXISTS if the key is taken, and with ERR_NOT_FOUND if the bytes are gone. The
 * copy stays in the trash. */
int restore_file(struct store *store, const struct trash_batch *batch,
                 const struct trashed_file *file, struct err *err);
/* On a versioned bucket. With an `etag`, the version under the delete markers must have it. */
int restore_version(struct store *store, const char *key, const char *etag, struct err *err);
