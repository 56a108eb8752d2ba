#include "base/file.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int make_private_folder(const char *path, struct err *err) {
    char *parent = xstrdup(path);
    int failure = 0; /* the first one, since it causes the later ones */
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(parent, 0700) < 0 && errno != EEXIST && !failure)
            failure = errno;
        *slash = '/';
    }
    free(parent);
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return err_sys(err, failure ? failure : errno, "cannot make the folder %s", path);

    struct stat st;
    if (stat(path, &st) < 0)
        return err_sys(err, errno, "cannot use the folder %s", path);
    if (!S_ISDIR(st.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a folder", path);
    if (st.st_uid != geteuid())
        return err_set(err, ERR_DENIED, "%s belongs to another user; name a folder of your own",
                       path);
    /* Taking /tmp away from everyone else would break the machine. */
    if (st.st_mode & S_ISVTX)
        return err_set(err, ERR_DENIED, "%s is shared with other users; name a folder inside it",
                       path);
    if ((st.st_mode & 077) && chmod(path, st.st_mode & 0700) < 0)
        return err_sys(err, errno, "cannot make %s private", path);
    return 0;
}

int file_read(const char *path, size_t limit, struct buf *out, struct err *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(err, errno, "cannot open %s", path);
    int rc = 0;
    char chunk[16384];
    size_t total = 0;
    buf_extend(out, 0);
    for (ssize_t got; rc == 0 && (got = read(fd, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            rc = errno == EINTR ? 0 : err_sys(err, errno, "cannot read %s", path);
        else if ((total += (size_t)got) > limit)
            rc = err_set(err, ERR_UNSUPPORTED, "%s is longer than %zu bytes", path, limit);
        else
            buf_add(out, chunk, (size_t)got);
    }
    close(fd);
    return rc;
}

ssize_t pread_fully(int fd, void *bytes, size_t length, uint64_t offset) {
    size_t done = 0;
    while (done < length) {
        ssize_t got = pread(fd, (char *)bytes + done, length - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

int pwrite_fully(int fd, const void *bytes, size_t length, uint64_t offset) {
    for (size_t done = 0; done < length;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, length - done, (off_t)(offset + done));
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}

int write_fully(int fd, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t put = write(fd, (const char *)bytes + done, length - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return -1;
    }
    return 0;
}
