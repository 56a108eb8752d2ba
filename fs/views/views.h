/* fs/views/views.h: the read-only `.tarn/` subtree, and the user.tarn.* extended attributes.
 * A call that takes a request replies to it, at once or later from a worker, and never waits.
 * Threads: any call may overlap any other, except views_free(). */
#pragma once

#include "fs/fs.h"

#include <fuse_lowlevel.h>

#define VIEWS_NAME ".tarn"
/* Node ids, which are inode numbers too, from this one up belong to the views. */
#define VIEWS_FIRST_NODE (UINT64_C(1) << 62)

static inline bool views_own(fuse_ino_t node) {
    return node >= VIEWS_FIRST_NODE;
}

/* What the views need from the rest of the mount. `object` lives for the call. */
struct views_host {
    /* A file of a view is opened and read by the same code as any other. This opens that version
     * for reading, and replies, without waiting. The handle must serve read, flush and release,
     * which never come to the views. */
    void (*open)(fuse_req_t req, const struct object *object);
    /* Those of the file's or folder's own path. A view shows them, so the kernel enforces them. */
    struct permissions (*permissions)(fuse_req_t req, const struct object *object);
};

struct views;

/* Borrows all. */
struct views *views_new(const struct fs_options *options, const struct source *source,
                        const struct fs_parts *parts, const struct views_host *host,
                        struct clock *clock);
/* Cuts short what is under way and waits for its replies, so the session must still exist. NULL is
 * fine. */
void views_free(struct views *views);

/* `parent` is a node of the views, or FUSE_ROOT_ID with VIEWS_NAME. */
void views_lookup(struct views *views, fuse_req_t req, fuse_ino_t parent, const char *name);
void views_forget(struct views *views, fuse_ino_t node, uint64_t count);
void views_getattr(struct views *views, fuse_req_t req, fuse_ino_t node);
void views_open(struct views *views, fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info);
void views_opendir(struct views *views, fuse_req_t req, fuse_ino_t node,
                   struct fuse_file_info *info);
void views_readdir(struct views *views, fuse_req_t req, size_t size, off_t offset,
                   struct fuse_file_info *info, bool plus);
void views_releasedir(struct views *views, fuse_req_t req, struct fuse_file_info *info);
void views_getxattr(struct views *views, fuse_req_t req, fuse_ino_t node, const char *name,
                    size_t size);

/* Whether views_describe() answers for this attribute. They are best not listed: `cp -a` would
 * then ask for each, on every file. */
bool views_have_xattr(const char *name);
/* Replies to a getxattr on an ordinary path. A folder's key ends in '/', or is "". */
void views_describe(struct views *views, fuse_req_t req, const char *key, const char *name,
                    size_t size);
/* Replies to a getxattr or listxattr whose caller has `room` bytes, or asks for the size (0). */
void xattr_reply(fuse_req_t req, const char *text, size_t room);
