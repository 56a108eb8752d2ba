/* fs/session.h: the connection to the kernel, and the threads that read its requests. */
#pragma once

#include "fs/fs.h"

#include <fuse_lowlevel.h>

struct session;

/* Mounts. Borrows `operations`, whose init() should call session_negotiate(). */
int session_open(struct session **out, const struct fs_options *options,
                 const struct fuse_lowlevel_ops *operations, void *context, struct err *err);
void session_negotiate(struct fuse_conn_info *connection);
/* Whether the kernel lets a file that is open past its page cache be mapped too. */
bool session_maps_direct_files(void);
/* Says that the reply which this thread is about to send will bring another request at once. */
void session_expect_request(void);
struct fuse_session *session_fuse(const struct session *session);

/* Starts to serve. When the mount is gone or the connection fails, adds to the eventfd `ended`. */
int session_start(struct session *session, int ended, struct err *err);
/* Serves what the kernel has already queued, and ends the threads. Fails if the connection did. */
int session_stop(struct session *session, struct err *err);
/* Detaches the mount if it is still there. Every request must have had its reply. NULL is fine. */
void session_close(struct session *session);
