/* fs/ops/access.h: where a node's mode and owner come from and where they go: to the file itself in
 * a directory, and to this host's record of them for a bucket. The kernel enforces them.
 * Threads: as in fs/ops/mount.h. A function that gives an int gives 0 or an errno. */
#ifndef TARN_FS_OPS_ACCESS_H
#define TARN_FS_OPS_ACCESS_H

#include "fs/ops/call.h"

/* To be called before a node is shown. What cannot be found out is private. */
void access_load(struct fs *fs, struct node *node);
/* For a node that this mount has made; nothing is stored yet. */
void access_choose(struct fs *fs, struct node *node, struct permissions permissions);
/* Unlocks, and returns as an operation does. chmod and chown: a member that is -1 stays. */
int access_change(struct call *call, struct permissions wanted);

/* The node is about to be in the store, or has got a new name there. */
void access_save(struct fs *fs, struct node *node);
/* A rename or link has failed, but may have left a copy of the node at `key`, which was free. */
void access_cover_copy(struct fs *fs, struct node *node, const char *key);
/* The file, or the folder and all under it, has gone. */
void access_forget(struct fs *fs, const char *key);
/* Unlocks. What is in a folder is about to be copied to another, and must be no more open there. */
int access_prepare_move(struct fs *fs, const char *from, const char *to);

/* Whether the caller could read that version of a file, or with no `etag` list the folder, by its
 * own path, which a view's does not pass through. Only for a call's first try. */
bool access_allows_reading(struct call *call, const char *key, const char *etag);

#endif
