/* fs/posix.h: Tarn's errors and attributes in the kernel's terms. Pure. */
#pragma once

#include "fs/fs.h"

#include <sys/stat.h>

/* Only ERR_NOT_FOUND gives ENOENT. */
int errno_of(const struct err *err);

/* A folder has size 0. */
struct stat stat_of(struct permissions permissions, uint64_t inode, mode_t type, uint64_t size,
                    int64_t mtime_ms);
