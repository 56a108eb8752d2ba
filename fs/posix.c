#include "fs/posix.h"

#include <errno.h>

/* The C library and many programs size their buffers by st_blksize. */
enum { PREFERRED_IO_SIZE = 128 * 1024, STAT_BLOCK_SIZE = 512 };

int errno_of(const struct err *err) {
    switch (err->code) {
    case ERR_NOT_FOUND:
        return ENOENT;
    case ERR_EXISTS:
        return EEXIST;
    case ERR_STALE:
        return ESTALE;
    case ERR_DENIED:
        return EACCES;
    case ERR_UNSUPPORTED:
        return ENOTSUP;
    case ERR_USAGE:
    case ERR_INVALID:
        return EINVAL;
    case ERR_BUSY:
        return EBUSY;
    case ERR_NO_SPACE:
        return ENOSPC;
    default:
        return EIO;
    }
}

struct stat stat_of(struct permissions permissions, uint64_t inode, mode_t type, uint64_t size,
                    int64_t mtime_ms) {
    if (S_ISDIR(type))
        size = 0;
    int64_t past_second = ((mtime_ms % SECOND_MS) + SECOND_MS) % SECOND_MS;
    struct timespec time = {(mtime_ms - past_second) / SECOND_MS, past_second * 1000000};
    return (struct stat){
        .st_ino = inode,
        .st_mode = type | permissions.mode,
        .st_nlink = 1, /* for a folder: the number of its subfolders is unknown */
        .st_uid = permissions.uid,
        .st_gid = permissions.gid,
        .st_size = (off_t)size,
        .st_blksize = PREFERRED_IO_SIZE,
        .st_blocks = (blkcnt_t)((size + STAT_BLOCK_SIZE - 1) / STAT_BLOCK_SIZE),
        .st_atim = time,
        .st_mtim = time,
        .st_ctim = time,
    };
}
