/* fs/views/walks.h: which recent snapshot may answer a request, in place of a new pass. No I/O.
 *
 * A walk begins when a thread lists a folder. That snapshot serves the thread below the folder for
 * as long as it keeps finding subfolders that it has not listed yet. Listing the folder itself
 * again begins a new walk, so polling sees every change.
 * Threads: any call may overlap any other, except walks_free(). */
#ifndef TARN_FS_VIEWS_WALKS_H
#define TARN_FS_VIEWS_WALKS_H

#include "fs/views/snapshot.h"

#include <sys/types.h>

struct walks;

/* Borrows the clock. */
struct walks *walks_new(struct clock *clock);
void walks_free(struct walks *walks);

/* Holds the snapshot, for a while. */
void walks_begin(struct walks *walks, pid_t thread, struct snapshot *snapshot);
/* Each gives a snapshot that covers the folder, which the caller releases, or NULL. */
struct snapshot *walks_list(struct walks *walks, pid_t thread, const struct place *folder);
struct snapshot *walks_look_in(struct walks *walks, pid_t thread, const struct place *folder);

#endif
