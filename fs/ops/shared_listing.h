/* fs/ops/shared_listing.h: lets the kernel keep a folder's names. Engines read the same folders
 * many times in one query, and each reading would take four trips to the daemon instead of one.
 *
 * The kernel has one copy for a folder, which it fills from the replies to any handle that shares
 * it. So only handles with the very same names share at one time. Each also has those names in its
 * own cursor, and goes on from there if the kernel drops its copy.
 * Threads: as in fs/ops/mount.h. */
#pragma once

#include "fs/ops/handle.h"

/* How often shared_listings_review() is due. */
enum { SHARED_LISTING_REVIEW_US = 50 * 1000 };

/* For a folder that is being opened: sets the flags that say whether it shares the kernel's copy.
 */
void shared_listing_open(struct fs *fs, struct handle *handle, struct ask *ask,
                         struct fuse_file_info *info);
void shared_listing_close(struct handle *handle);
/* Whether the handle shares, and a new reading would give the names that its cursor has. */
bool shared_listing_holds(struct fs *fs, struct handle *handle);
/* Unlocks. To be called before each reply with the handle's names. `ended`: it has none. */
void shared_listing_note_reply(struct fs *fs, struct handle *handle, bool ended);
/* Unlocks. The kernel would answer a rewinddir() from its copy at any age, so this drops those of
 * open folders before they are too old. Returns whether any is left. */
bool shared_listings_review(struct fs *fs);
