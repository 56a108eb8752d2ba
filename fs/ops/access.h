/* fs/ops/access.h: where a node's mode and owner come from and where they go: to the file itself in
 * a directory, and to this host's record of them for a bucket. The kernel enforces them.
 * Threads: as in fs/ops/mount.h. A function that gives an int gives 0 or an errno. */
#pragma once

#include "fs/ops/call.h"

/* To be called before a node is shown. What cannot be found out is private. */
void access_load(struct fs *fs, struct node *node);
/* For a node that this mount has made; nothing is stored yet. */
void access_choose(struct fs *fs, struct node *node, struct permissions permissions);
/* Unlocks, and returns as an operation does. chmod and chown: a member that is -1 stays. */
int access_change(struct call *call, struct permissions wanted);

/* The node is about to be in the store, or has got a new name there. */
void access_save(struct fs *fs, struct node *node);
/* A rename or link has failed, but may have left a copy of the node at `key`. If the file `rival`
 * may be there instead, the key gets only the rights that both give. */
void access_cover_copy(struct fs *fs, struct node *node, const char *key, struct node *rival);
/* The file, or the folder and all under it, has gone. */
void access_forget(struct fs *fs, const char *key);
/* Unlocks. What is in a folder is about to be copied to another, and must be no more open there. */
int access_prepare_move(struct fs *fs, const char *from, const char *to);

/* What the own path of that version of a file shows, or with no `etag` that of the folder. */
struct permissions access_of_key(struct fs *fs, const char *key, const char *etag);
/* The bits that the mode of something new in that folder may have. */
mode_t access_limit_in(struct fs *fs, const struct node *folder);
