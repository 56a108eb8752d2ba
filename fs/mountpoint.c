#include "fs/mountpoint.h"

#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

bool path_within(const char *path, const char *folder) {
    const char *rest = text_after(path, folder);
    return rest && (*rest == '\0' || *rest == '/' || strcmp(folder, "/") == 0);
}

/* Opens the longest leading part of the path that can be reached. O_PATH asks nothing of the file
 * system at a mount's root, so a crashed mount opens too. */
static int open_existing_part(const char *path, const char **rest) {
    for (size_t length = strlen(path);;) {
        char *part = length ? xstrndup(path, length) : xstrdup(".");
        int fd = open(part, O_PATH | O_CLOEXEC);
        int failure = errno;
        size_t shorter = key_folder_length(part);
        free(part);
        *rest = path + length;
        if (fd >= 0 || length == 0 || (failure != ENOENT && failure != ENOTCONN)) {
            errno = failure;
            return fd;
        }
        length = shorter;
    }
}

/* mountinfo writes a space, tab, newline or backslash as \ooo. */
static char *unescape_field(const char *field) {
    struct buf out = {0};
    for (; *field && *field != ' '; field++) {
        if (*field == '\\' && strspn(field + 1, "01234567") >= 3) {
            buf_add_char(&out,
                         (char)((field[1] - '0') << 6 | (field[2] - '0') << 3 | (field[3] - '0')));
            field += 3;
        } else {
            buf_add_char(&out, *field);
        }
    }
    return buf_take(&out);
}

static void read_mount_line(struct place *out, const char *line) {
    const char *type = strstr(line, " - ");
    for (int skipped = 0; line && skipped < 4; skipped++)
        line = strchr(line + 1, ' ');
    if (!line || !type)
        return;
    out->mountpoint = unescape_field(line + 1);
    out->is_tarn = text_starts_with(type, " - fuse.tarn ");
}

static int find_mount(struct place *out, int fd, struct err *err) {
    struct statx about;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &about) < 0)
        return err_sys(err, errno, "cannot examine %s", out->path);
    struct buf mounts = {0};
    int rc = file_read("/proc/self/mountinfo", 64 * MIB, &mounts, err);
    for (char *rest = mounts.data, *line; rc == 0 && (line = strsep(&rest, "\n"));)
        if (*line && strtoull(line, NULL, 10) == about.stx_mnt_id)
            read_mount_line(out, line);
    buf_free(&mounts);
    /* Inside a chroot, the mount that holds the root is not listed. */
    if (!out->mountpoint)
        out->mountpoint = xstrdup("/");
    return rc;
}

int place_find(struct place *out, const char *path, struct err *err) {
    *out = (struct place){0};
    const char *rest;
    int fd = open_existing_part(path, &rest);
    if (fd < 0)
        return err_sys(err, errno, "cannot reach %s", path);
    char link[32], existing[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, existing, sizeof existing);
    if (length <= 0) {
        close(fd);
        return err_set(err, ERR_IO, "cannot resolve %s; is /proc mounted?", path);
    }

    struct buf whole = {0};
    buf_add(&whole, existing, (size_t)length);
    out->exists = *rest == '\0';
    if (!out->exists)
        buf_printf(&whole, "%s%s", length > 1 ? "/" : "", rest);
    while (whole.length > 1 && whole.data[whole.length - 1] == '/')
        buf_truncate(&whole, whole.length - 1);
    out->path = buf_take(&whole);

    int rc = find_mount(out, fd, err);
    close(fd);
    if (rc < 0) {
        place_free(out);
        return -1;
    }
    const char *inside = text_after(out->path, out->mountpoint);
    out->inside = xstrdup(inside ? inside + strspn(inside, "/") : out->path);
    return 0;
}

void place_free(struct place *place) {
    free(place->path);
    free(place->mountpoint);
    free(place->inside);
    *place = (struct place){0};
}

bool place_is_crashed(const struct place *place) {
    struct statfs about;
    return place->is_tarn && statfs(place->mountpoint, &about) < 0 &&
           (errno == ENOTCONN || errno == ECONNABORTED);
}

/* A user who is not root unmounts through FUSE's setuid helper. */
static int run_fusermount(const char *mountpoint, bool lazy, struct err *err) {
    int messages[2];
    if (pipe2(messages, O_CLOEXEC) < 0)
        return err_sys(err, errno, "cannot make a pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, messages[1], STDERR_FILENO);
    char *argv[] = {"fusermount3", lazy ? "-uz" : "-u", "--", (char *)mountpoint, NULL};
    char *environment[] = {"LC_ALL=C", NULL};
    pid_t pid;
    int failure = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    close(messages[1]);

    char said[256] = "";
    int status = 0;
    if (!failure && (waitpid(pid, &status, 0) < 0 || read(messages[0], said, sizeof said - 1) < 0))
        failure = errno;
    close(messages[0]);
    if (failure)
        return err_sys(err, failure, "cannot run fusermount3, from the package fuse3");
    said[strcspn(said, "\n")] = '\0';
    return status == 0 ? 0 : err_set(err, strstr(said, "busy") ? ERR_BUSY : ERR_IO, "%s", said);
}

int mountpoint_detach(const char *mountpoint, bool lazy, struct err *err) {
    if (umount2(mountpoint, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
        return 0;
    if (errno == EPERM)
        return run_fusermount(mountpoint, lazy, err);
    return err_sys(err, errno, "cannot unmount %s", mountpoint);
}

static bool others_may_be_allowed(void) {
    struct buf config = {0};
    struct err ignored;
    bool allowed = geteuid() == 0;
    if (!allowed && file_read("/etc/fuse.conf", MIB, &config, &ignored) == 0)
        for (char *rest = config.data, *line; (line = strsep(&rest, "\n"));)
            allowed |= text_starts_with(line + strspn(line, " \t"), "user_allow_other");
    buf_free(&config);
    return allowed;
}

static int check_fuse(bool allow_other, struct err *err) {
    struct stat st;
    if (stat("/dev/fuse", &st) < 0 || !S_ISCHR(st.st_mode) || st.st_rdev != makedev(10, 229))
        return err_set(err, ERR_IO,
                       "the device /dev/fuse is missing; run 'modprobe fuse', or start the "
                       "container with --device /dev/fuse --cap-add SYS_ADMIN");
    if (access("/dev/fuse", R_OK | W_OK) < 0)
        return err_set(err, ERR_DENIED,
                       "this user may not open /dev/fuse; have root run 'chmod 666 /dev/fuse'");
    if (allow_other && !others_may_be_allowed())
        return err_set(err, ERR_DENIED,
                       "--allow-other needs root, or the line user_allow_other in /etc/fuse.conf");
    return 0;
}

static int check_empty_folder(const char *path, struct err *err) {
    DIR *folder = opendir(path);
    if (!folder && errno == ENOTDIR)
        return err_set(err, ERR_INVALID, "the mount point %s is a file; name an empty folder",
                       path);
    if (!folder)
        return err_sys(err, errno, "cannot open the mount point %s", path);
    bool empty = true;
    for (struct dirent *entry; empty && (entry = readdir(folder));)
        empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(folder);
    if (!empty)
        return err_set(err, ERR_BUSY,
                       "the mount point %s is not empty, and a mount would hide its files; name an "
                       "empty folder",
                       path);
    return 0;
}

static int check_free(const struct place *place, struct err *err) {
    if (place->is_tarn)
        return err_set(err, ERR_BUSY,
                       "the mount point %s is busy: Tarn is already mounted on %s; run 'tarn "
                       "unmount' on that, or name another folder",
                       place->path, place->mountpoint);
    if (!place->exists)
        return err_set(err, ERR_NOT_FOUND, "the mount point %s does not exist; make it with mkdir",
                       place->path);
    if (!*place->inside)
        return err_set(err, ERR_BUSY,
                       "the mount point %s is busy: another file system is mounted there; unmount "
                       "it, or name another folder",
                       place->path);
    return check_empty_folder(place->path, err);
}

int mountpoint_prepare(const char *path, bool allow_other, char **resolved, struct err *err) {
    struct place place;
    if (check_fuse(allow_other, err) < 0 || place_find(&place, path, err) < 0)
        return -1;
    while (!*place.inside && place_is_crashed(&place)) {
        log_warn("clearing the crashed mount on %s", place.path);
        char *cleared = xstrdup(place.path);
        place_free(&place);
        bool failed =
            mountpoint_detach(cleared, true, err) < 0 || place_find(&place, cleared, err) < 0;
        free(cleared);
        if (failed)
            return -1;
    }
    int rc = check_free(&place, err);
    if (rc == 0)
        *resolved = xstrdup(place.path);
    place_free(&place);
    return rc;
}
