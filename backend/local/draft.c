/* A new file is written without a name (O_TMPFILE), so a kill leaves nothing, and link(2) gives it
 * its key only if that is free. Where there are no such files it has a temporary name, and holds a
 * lock that tells it from what a killed process left. */
#include "backend/local/internal.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Only rename(2) replaces, and it needs a name. The folder's lock guards this one, and the next
 * write clears it if a kill came between the two calls. */
#define SWAP_NAME TEMPORARY_PREFIX "swap"

enum { PUBLISH_TRIES = 8 };

static int open_named(struct draft *draft) {
    char random[17];
    hex_random(random, sizeof random - 1);
    snprintf(draft->name, sizeof draft->name, TEMPORARY_PREFIX "%s", random);
    int fd = openat(draft->folder, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0)
        (void)flock(fd, LOCK_EX);
    return fd;
}

/* The draft lies in the deepest folder that exists, so a failed write leaves no new folder. */
int draft_open(const struct local *local, const char *key, struct draft *out, struct err *err) {
    if (require_path(key, err) < 0)
        return -1;
    for (int tries = 1;; tries++) {
        *out = (struct draft){.fd = -1};
        out->folder = open_folder(local, key, key_folder_length(key), MISSING_STOPS);
        if (out->folder < 0)
            return path_error(err, errno);
        if (access("/proc/self/fd", X_OK) == 0)
            out->fd = openat(out->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
        if (out->fd < 0)
            out->fd = open_named(out);
        if (out->fd >= 0)
            return 0;
        int errnum = errno;
        close(out->folder);
        if (errnum != ENOENT || tries == PUBLISH_TRIES)
            return path_error(err, errnum);
    }
}

void draft_close(struct draft *draft) {
    if (draft->name[0])
        unlinkat(draft->folder, draft->name, 0);
    close(draft->fd);
    close(draft->folder);
}

static int link_unnamed(const struct draft *draft, int folder, const char *name) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", draft->fd);
    return linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW);
}

static int place_if_free(struct draft *draft, int folder, const char *name) {
    if (!draft->name[0])
        return link_unnamed(draft, folder, name);
    int rc = renameat2(draft->folder, draft->name, folder, name, RENAME_NOREPLACE);
    if (rc < 0 && errno == EINVAL &&
        (rc = linkat(draft->folder, draft->name, folder, name, 0)) == 0)
        unlinkat(draft->folder, draft->name, 0);
    return rc;
}

int give_permissions(int fd, struct permissions permissions) {
    /* Only root may give a file away, but its owner may choose among their own groups. */
    int rc = fchown(fd, permissions.uid, permissions.gid);
    if (rc < 0 && errno == EPERM)
        rc = fchown(fd, (uid_t)-1, permissions.gid);
    if (rc < 0 && errno == EDQUOT)
        return -1;
    (void)fchmod(fd, permissions.mode); /* not every file system has modes */
    return 0;
}

int draft_take_permissions(const struct job *job, struct draft *draft, struct err *err) {
    const struct permissions *given = job->request->write.permissions;
    const char *source = job->request->write.source_key;
    struct stat model;
    int root = job->local->root;
    bool has_model = source && key_is_path(source) &&
                     fstatat(root, source, &model, AT_SYMLINK_NOFOLLOW) == 0 &&
                     S_ISREG(model.st_mode);
    int rc = has_model ? copy_permissions(draft->fd, &model, root, source) : 0;
    if (rc == 0 && given)
        rc = give_permissions(draft->fd, *given);
    draft->has_permissions |= has_model || given;
    return rc < 0 ? path_error(err, errno) : 0;
}

/* The new file keeps the old one's owner and mode, as it would after a write in place. */
static int place_over(struct draft *draft, int folder, const char *name, const struct stat *old) {
    if (!draft->has_permissions && copy_permissions(draft->fd, old, folder, name) < 0)
        return -1;
    if (draft->name[0])
        return renameat(draft->folder, draft->name, folder, name);
    if (link_unnamed(draft, folder, SWAP_NAME) < 0)
        return -1;
    if (renameat(folder, SWAP_NAME, folder, name) == 0)
        return 0;
    int errnum = errno;
    unlinkat(folder, SWAP_NAME, 0);
    errno = errnum;
    return -1;
}

static int check_condition(struct store_condition condition, const struct stat *old,
                           struct err *err) {
    if (old && condition.if_absent)
        return err_set(err, ERR_EXISTS, "the file exists");
    if (old && !S_ISREG(old->st_mode))
        return err_set(err, ERR_INVALID, "a folder, link or special file has that name");
    if (condition.if_match && !(old && has_etag(old, condition.if_match)))
        return err_set(err, ERR_STALE, "the file has changed");
    return 0;
}

/* Returns 1 if another program changed the folder meanwhile. */
static int place(struct draft *draft, int folder, const char *name,
                 struct store_condition condition, struct err *err) {
    while (flock(folder, LOCK_EX) < 0)
        if (errno != EINTR)
            return path_error(err, errno);
    unlinkat(folder, SWAP_NAME, 0);
    struct stat old;
    bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    int rc = exists || errno == ENOENT ? 0 : path_error(err, errno);
    if (rc == 0)
        rc = check_condition(condition, exists ? &old : NULL, err);
    if (rc == 0 &&
        (exists ? place_over(draft, folder, name, &old) : place_if_free(draft, folder, name)) < 0)
        rc = errno == EEXIST || errno == ENOENT ? 1 : path_error(err, errno);
    /* Naming a file sets its ctime, so only now is its ETag known. */
    if (rc == 0 && fstat(draft->fd, &draft->published) < 0)
        rc = path_error(err, errno);
    flock(folder, LOCK_UN);
    return rc;
}

int draft_publish(struct job *job, struct draft *draft, struct store_condition condition,
                  struct err *err) {
    struct store_request *request = job->request;
    const char *key = request->key, *token = request->write.token;
    if (token) /* not every file system has attributes, and none loses a reply */
        (void)fsetxattr(draft->fd, TOKEN_ATTRIBUTE, token, strlen(token), 0);
    if (fsync(draft->fd) < 0)
        return path_error(err, errno);

    int rc = 1;
    for (int tries = 0; rc == 1 && tries < PUBLISH_TRIES; tries++) {
        if (job_check(job, err) < 0)
            return -1;
        int folder = open_folder(job->local, key, key_folder_length(key),
                                 condition.if_match ? MISSING_FAILS : MISSING_IS_MADE);
        if (folder < 0 && errno == ENOENT && !condition.if_match)
            continue;
        if (folder < 0)
            return errno == ENOENT ? check_condition(condition, NULL, err) : path_error(err, errno);
        rc = place(draft, folder, key_name(key), condition, err);
        if (rc == 0 && fsync(folder) < 0 && errno != EINVAL)
            rc = path_error(err, errno);
        close(folder);
    }
    if (rc == 1)
        return err_set(err, ERR_IO, "its folder keeps being removed or changed");
    if (rc == 0)
        request->write.result = etag_of(&draft->published);
    return rc;
}

void sweep_temporaries(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = read_folder(folder);
    if (!dir)
        return;
    bool locked = flock(folder, LOCK_EX | LOCK_NB) == 0;
    for (const struct dirent *entry; locked && (entry = readdir(dir));) {
        if (key_is_path(entry->d_name))
            break; /* the folder stays anyway */
        if (!text_starts_with(entry->d_name, TEMPORARY_PREFIX))
            continue;
        int fd = openat(folder, entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(folder, entry->d_name, 0);
        close(fd);
    }
    closedir(dir);
}
