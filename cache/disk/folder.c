#include "cache/disk/folder.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#define BLOCKS_PREFIX "tarn-blocks-v"
#define BLOCKS_FOLDER BLOCKS_PREFIX "1"
#define ORDER_FILE "order" /* the ranks, then their checksum */
enum { FORMAT_VERSION = 1, LOCK_TRIES = 50, LOCK_PAUSE_MS = 20 };

/* Finds the newest format in the folder, and whether it holds anything but a cache. */
static int64_t newest_format(const char *path, bool *shared) {
    int64_t newest = 0;
    *shared = false;
    DIR *dir = opendir(path);
    if (!dir)
        return 0;
    for (const struct dirent *item; (item = readdir(dir));) {
        const char *digits = text_after(item->d_name, BLOCKS_PREFIX);
        int64_t version;
        if (digits && text_to_int64(digits, strlen(digits), &version))
            newest = version > newest ? version : newest;
        else if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            *shared = true;
    }
    closedir(dir);
    return newest;
}

/* A folder that serves others too, such as /tmp, keeps its mode. */
static void make_private_if_ours(const char *path, bool shared) {
    struct stat status;
    if (!shared && stat(path, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & S_ISVTX))
        (void)chmod(path, 0700);
}

/* A mount that was just killed, or is just closing, may hold the lock for a moment more. */
static bool lock_folder(int fd, struct clock *clock) {
    for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return false;
        clock->sleep_ms(clock, LOCK_PAUSE_MS);
    }
    return true;
}

static int open_blocks(const char *blocks, struct err *err) {
    if (make_private_folder(blocks, err) < 0)
        return err_prefix(err, "the cache folder cannot be used (choose another --cache-dir)");
    int fd = open(blocks, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? err_sys(err, errno, "cannot open the cache folder %s", blocks) : fd;
}

int cache_folder_open(const char *path, struct clock *clock, int *fd, struct err *err) {
    bool shared;
    if (newest_format(path, &shared) > FORMAT_VERSION)
        return err_set(err, ERR_UNSUPPORTED,
                       "the cache folder %s was made by a newer release of Tarn: empty it, or "
                       "choose another --cache-dir",
                       path);
    char *blocks = xasprintf("%s/" BLOCKS_FOLDER, path);
    int folder = open_blocks(blocks, err);
    free(blocks);
    if (folder < 0)
        return -1;
    make_private_if_ours(path, shared);
    if (!lock_folder(folder, clock)) {
        close(folder);
        return err_set(err, ERR_BUSY,
                       "the cache folder %s is in use by another mount: give each its own "
                       "--cache-dir",
                       path);
    }
    *fd = folder;
    return 0;
}

uint32_t cache_folder_unit(int folder) {
    struct statvfs status;
    if (fstatvfs(folder, &status) < 0)
        return PAGE_BYTES;
    return (uint32_t)least(most(status.f_frsize, PAGE_BYTES), 2 * PIECE_BYTES);
}

/* Linux tells since 6.1, and only of a file. */
bool cache_folder_takes_alignment(int folder, uint32_t bytes) {
    int fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    struct statx status;
    bool known = statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
                 (status.stx_mask & STATX_DIOALIGN);
    close(fd);
    return known && status.stx_dio_mem_align <= bytes;
}

uint64_t cache_folder_overhead(int folder) {
    /* For the folder above, for rounding the order's file, and for the next growth of this one. */
    uint64_t bytes = 6 * PAGE_BYTES;
    struct stat status;
    if (fstat(folder, &status) == 0)
        bytes += most((uint64_t)status.st_size, (uint64_t)status.st_blocks * 512);
    return bytes;
}

struct block_id *cache_folder_list(int folder, size_t *count) {
    struct block_id *ids = NULL;
    *count = 0;
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    DIR *dir = fdopendir(fd);
    if (!dir) {
        close(fd);
        return NULL;
    }
    struct block_id id;
    for (const struct dirent *item; (item = readdir(dir));)
        if (block_file_parse_name(item->d_name, &id))
            *ARRAY_ADD(ids, *count) = id;
    closedir(dir);
    return ids;
}

static int open_order(int folder, int flags) {
    return openat(folder, ORDER_FILE, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

void cache_order_save(int folder, const struct block_rank *ranks, size_t count) {
    int fd = open_order(folder, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return;
    uint64_t checksum = XXH3_64bits(ranks, count * sizeof *ranks);
    if (write_fully(fd, ranks, count * sizeof *ranks) == 0)
        (void)write_fully(fd, &checksum, sizeof checksum);
    close(fd);
}

/* The number of ranks in a file with these bytes; 0 if it is damaged. */
static size_t count_ranks(const void *bytes, size_t length) {
    uint64_t checksum;
    if (length % sizeof(struct block_rank) != sizeof checksum)
        return 0;
    length -= sizeof checksum;
    memcpy(&checksum, (const char *)bytes + length, sizeof checksum);
    return checksum == XXH3_64bits(bytes, length) ? length / sizeof(struct block_rank) : 0;
}

struct block_rank *cache_order_load(int folder, size_t max, size_t *count) {
    *count = 0;
    int fd = open_order(folder, O_RDONLY);
    if (fd < 0)
        return NULL;
    struct block_rank *ranks = NULL;
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_size > 0 &&
        (uint64_t)status.st_size / sizeof *ranks <= max) {
        ranks = xmalloc((size_t)status.st_size);
        if (pread_fully(fd, ranks, (size_t)status.st_size, 0) == status.st_size)
            *count = count_ranks(ranks, (size_t)status.st_size);
    }
    close(fd);
    /* It is true only of the last close, and its space belongs to the blocks that it ranks. */
    (void)unlinkat(folder, ORDER_FILE, 0);
    return ranks;
}
