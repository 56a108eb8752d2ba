/* From keys to folders, one component at a time, so that nothing leads out of the root. */
#include "backend/local/internal.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

bool key_is_path(const char *key) {
    do {
        size_t length = strcspn(key, "/");
        if ((length <= 2 && strspn(key, ".") == length) || text_starts_with(key, TEMPORARY_PREFIX))
            return false;
        key += length;
    } while (*key && *++key);
    return true;
}

int require_path(const char *key, struct err *err) {
    if (!key_is_path(key))
        return err_set(err, ERR_INVALID, "not a name that a file in the directory can have");
    return 0;
}

static int open_child(int parent, const char *name, int flags, bool make) {
    int fd = openat(parent, name, flags);
    if (fd < 0 && errno == ENOENT && make) {
        if (mkdirat(parent, name, 0777) < 0 && errno != EEXIST)
            return -1;
        (void)fsync(parent); /* some file systems cannot sync a folder */
        fd = openat(parent, name, flags);
    }
    if (fd < 0 && errno == ENOTDIR) {
        struct stat status;
        bool link =
            fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
        errno = link ? ELOOP : ENOTDIR;
    }
    return fd;
}

int open_folder(const struct local *local, const char *path, size_t length,
                enum if_missing if_missing) {
    int folder = local->root;
    for (size_t at = 0; at < length;) {
        char name[NAME_MAX + 2]; /* one too long, for the kernel to refuse */
        size_t name_length = strcspn(path + at, "/");
        size_t kept = name_length < sizeof name ? name_length : sizeof name - 1;
        memcpy(name, path + at, kept);
        name[kept] = '\0';
        at += name_length + 1;

        /* To pass through a folder takes no leave to read it. */
        int flags = FOLDER_FLAGS | (at < length && if_missing == MISSING_FAILS ? O_PATH : 0);
        int child = open_child(folder, name, flags, if_missing == MISSING_IS_MADE);
        int errnum = errno;
        if (child < 0 && errnum == ENOENT && if_missing == MISSING_STOPS)
            break;
        if (folder != local->root)
            close(folder);
        errno = errnum;
        if (child < 0)
            return -1;
        folder = child;
    }
    /* Not dup(): a descriptor's position and lock must be its own. */
    return folder == local->root ? openat(folder, ".", FOLDER_FLAGS) : folder;
}

DIR *read_folder(int fd) {
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    int errnum = errno;
    if (!dir && fd >= 0)
        close(fd);
    errno = errnum;
    return dir;
}

bool means_absent(int errnum) {
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || errnum == ENAMETOOLONG;
}

int require_root(const struct local *local, struct err *err) {
    struct stat status;
    if (fstat(local->root, &status) < 0 || status.st_nlink == 0)
        return err_set(err, ERR_IO, "the directory %s was removed while it was in use",
                       local->base.caps.folder);
    return 0;
}

int path_error(struct err *err, int errnum) {
    switch (errnum) {
    case ELOOP:
        return err_set(err, ERR_INVALID, "the path has a symbolic link, which is never followed");
    case ENOTDIR:
        return err_set(err, ERR_INVALID, "a file is in the place of one of its folders");
    case ENAMETOOLONG:
        return err_set(err, ERR_INVALID, "the name is too long");
    case EMFILE:
    case ENFILE:
        return err_set(err, ERR_TRANSIENT, "too many open files; raise the limit (ulimit -n)");
    default:
        err_sys(err, errnum, "in the directory");
        /* Callers take these two as facts about the key, which only they can establish. */
        if (err->code == ERR_NOT_FOUND || err->code == ERR_EXISTS)
            err->code = ERR_IO;
        return -1;
    }
}

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

char *etag_of(const struct stat *status) {
    uint64_t device = status->st_dev, inode = status->st_ino;
    if (S_ISDIR(status->st_mode))
        return xasprintf("%" PRIx64 "-%" PRIx64, device, inode);
    return xasprintf("%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, device, inode,
                     (uint64_t)status->st_size, nanoseconds(status->st_mtim),
                     nanoseconds(status->st_ctim));
}

bool has_etag(const struct stat *status, const char *etag) {
    char *actual = etag_of(status);
    bool same = strcmp(actual, etag) == 0;
    free(actual);
    return same;
}

struct object object_of(const char *key, const struct stat *status) {
    return (struct object){
        .key = xstrdup(key),
        .etag = etag_of(status),
        .size = S_ISDIR(status->st_mode) ? 0 : (uint64_t)status->st_size,
        .mtime_ms = status->st_mtim.tv_sec * SECOND_MS + status->st_mtim.tv_nsec / 1000000,
    };
}
