#include "backend/local/entries.h"

#include "backend/local/internal.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int local_status(struct store *store, const char *key, struct stat *out) {
    const struct local *local = (struct local *)store;
    return fstatat(local->root, key, out, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ? errno : 0;
}

bool local_has_version(struct store *store, const char *key, const char *etag) {
    struct stat status;
    return local_status(store, key, &status) == 0 && has_etag(&status, etag);
}

/* The folder that holds the key, or -1 and errno. */
static int open_parent(struct store *store, const char *key) {
    errno = ENOENT;
    if (*key && !key_is_path(key))
        return -1;
    return open_folder((struct local *)store, key, key_folder_length(key), MISSING_FAILS);
}

static int change_permissions(int parent, const char *name, const char *etag,
                              struct permissions permissions, char **new_etag) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    if (etag && !has_etag(&status, etag))
        return ESTALE;
    bool chowns = permissions.uid != (uid_t)-1 || permissions.gid != (gid_t)-1;
    if ((chowns &&
         fchownat(parent, name, permissions.uid, permissions.gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (permissions.mode != (mode_t)-1 &&
         fchmodat(parent, name, permissions.mode, AT_SYMLINK_NOFOLLOW) < 0) ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    *new_etag = etag ? etag_of(&status) : NULL;
    return 0;
}

int local_set_permissions(struct store *store, const char *key, const char *etag,
                          struct permissions permissions, char **new_etag) {
    int parent = open_parent(store, key);
    if (parent < 0)
        return errno;
    const char *start = *key ? key + key_folder_length(key) : ".";
    char *name = xstrndup(start, strcspn(start, "/"));
    /* The lock keeps Tarn's writers from replacing the file meanwhile. */
    while (flock(parent, LOCK_EX) < 0 && errno == EINTR)
        continue;
    int error = change_permissions(parent, name, etag, permissions, new_etag);
    free(name);
    close(parent);
    return error;
}

/* Adds the paths of a folder's subfolders. All paths start below `from`. */
static int add_subfolders(const struct local *local, const char *from, const char *path,
                          struct strings *paths) {
    char *key = xasprintf("%s%s", from, path);
    int fd = open_folder(local, key, strlen(key), MISSING_FAILS);
    DIR *dir = read_folder(fd);
    int error = dir ? 0 : errno;
    struct stat status;
    for (const struct dirent *entry; dir && !error && (entry = readdir(dir));) {
        if (entry->d_type == DT_REG || !key_is_path(entry->d_name) ||
            fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(status.st_mode))
            strings_adopt(paths, xasprintf("%s%s/", path, entry->d_name));
        else if (!S_ISREG(status.st_mode))
            error = ENOTSUP;
    }
    if (dir)
        closedir(dir);
    free(key);
    return error;
}

static int mirror_folder(struct store *store, const char *from, const char *to, const char *path) {
    char *old_key = xasprintf("%s%s", from, path), *new_key = xasprintf("%s%s", to, path);
    struct stat status;
    int error = local_status(store, old_key, &status);
    if (!error) {
        const struct local *local = (struct local *)store;
        int made = open_folder(local, new_key, strlen(new_key), MISSING_IS_MADE);
        error = made < 0 || copy_permissions(made, &status, local->root, old_key) < 0 ? errno : 0;
        if (made >= 0)
            close(made);
    }
    free(old_key);
    free(new_key);
    return error;
}

int local_mirror_folders(struct store *store, const char *from, const char *to) {
    if (!key_is_path(from) || !key_is_path(to))
        return EINVAL;
    struct strings paths = {0};
    strings_add(&paths, "");
    int error = 0;
    for (size_t i = 0; !error && i < paths.count; i++)
        error = add_subfolders((struct local *)store, from, paths.items[i], &paths);
    for (size_t i = 0; !error && i < paths.count; i++)
        error = mirror_folder(store, from, to, paths.items[i]);
    strings_free(&paths);
    return error;
}

static bool shuts_out_more(const struct stat *folder, const struct stat *top) {
    mode_t mode = folder->st_mode;
    if (top->st_mode & ~mode & (S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH))
        return true;
    return !(mode & S_IXOTH) &&
           (mode & S_IXGRP ? folder->st_gid != top->st_gid : folder->st_uid != top->st_uid);
}

bool local_is_sheltered(struct store *store, const char *top, const char *key) {
    struct stat top_status, status;
    bool sheltered = local_status(store, top, &top_status) != 0;
    char *path = xstrdup(key);
    for (size_t length; !sheltered && (length = key_folder_length(path)) > strlen(top);) {
        path[length] = '\0';
        sheltered =
            local_status(store, path, &status) != 0 || shuts_out_more(&status, &top_status) ||
            local_withheld_rights(store, path) & status.st_mode & ~(mode_t)(S_IWGRP | S_IWOTH);
    }
    free(path);
    return sheltered;
}

int local_make_private(struct store *store, const char *key) {
    if (!key_is_path(key))
        return EINVAL;
    int folder = open_folder((struct local *)store, key, strlen(key), MISSING_IS_MADE);
    if (folder < 0)
        return errno;
    (void)fchmod(folder, S_IRWXU); /* not every file system has modes */
    close(folder);
    return 0;
}

static bool climbs_out(const char *key, const char *target) {
    int depth = 0;
    for (const char *slash = key; (slash = strchr(slash, '/')); slash++)
        depth++;
    for (size_t length; depth >= 0 && *target; target += length + (target[length] == '/')) {
        length = strcspn(target, "/");
        if (length > 2 || strspn(target, ".") < length)
            depth++;
        else if (length == 2)
            depth--;
    }
    return depth < 0;
}

int local_read_link(struct store *store, const char *key, char **target) {
    int parent = open_parent(store, key);
    if (parent < 0)
        return errno;
    char text[PATH_MAX] = "";
    int error = readlinkat(parent, key_name(key), text, sizeof text - 1) < 0 ? errno : 0;
    close(parent);
    if (!error && *text != '/' && climbs_out(key, text))
        *target =
            xasprintf("%s/%.*s%s", store->caps.folder, (int)key_folder_length(key), key, text);
    else if (!error)
        *target = xstrdup(text);
    return error;
}

int local_remove_link(struct store *store, const char *key) {
    int parent = open_parent(store, key);
    if (parent < 0)
        return errno;
    struct stat status;
    int error = fstatat(parent, key_name(key), &status, AT_SYMLINK_NOFOLLOW) < 0 ? errno : 0;
    if (!error && !S_ISLNK(status.st_mode))
        error = ESTALE;
    if (!error && unlinkat(parent, key_name(key), 0) < 0)
        error = errno;
    close(parent);
    return error;
}
