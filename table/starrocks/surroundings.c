#include "table/starrocks/surroundings.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>

/* The service folder is at most this far above a root: SERVICE/dbID/TABLE/PARTITION/. */
enum { SERVICE_LEVEL = 3, OPEN_FOLDERS = 8 };

/* The root as a key of its bucket, or as an absolute path if the store is a local directory. */
struct place {
    char *path;
    bool local;
};

static struct place place_of(const struct format_scan *scan) {
    const char *folder = scan->store->caps.folder;
    return (struct place){folder ? xasprintf("%s/%s", folder, scan->root) : xstrdup(scan->root),
                          folder != NULL};
}

/* The length of the folder that is `levels` above the root, which is where the name of the next
 * folder down starts. Stops at the top. */
static size_t above(const char *path, unsigned levels) {
    size_t length = strlen(path);
    for (; levels > 0 && length > 1; levels--)
        length = key_parent_length(path, length);
    return length;
}

/* These look at the folder name that `name` starts with. */
static bool consists_of(const char *name, const char *characters) {
    size_t length = strspn(name, characters);
    return length > 0 && name[length] == '/';
}

static bool is_id(const char *name) {
    return consists_of(name, "0123456789");
}

static bool is_service(const char *name) {
    return text_starts_with_uuid(name) && name[UUID_LENGTH] == '/';
}

bool lake_root_is_shared(const struct format_scan *scan) {
    char *path = place_of(scan).path;
    const char *parent = path + above(path, 2);
    bool in_database = text_starts_with(parent, "db") && is_id(parent + strlen("db"));
    bool shared =
        is_id(path + above(path, 1)) && is_service(in_database ? path + above(path, 3) : parent);
    free(path);
    return shared;
}

static int stop_at_file(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)path;
    (void)status;
    (void)walk;
    return type != FTW_D; /* a folder that cannot be read may hold one */
}

static int note_file(void *context, struct listing *page, struct err *err) {
    (void)err;
    for (size_t i = 0; i < page->count; i++)
        *(bool *)context |= !text_ends_with(page->objects[i].key, "/");
    return 0;
}

static int holds_files(const struct format_scan *scan, bool local, const char *folder, bool *found,
                       struct err *err) {
    if (!local)
        return store_list(scan->store, scan->priority, folder, false, NULL, note_file, found, err);
    int rc = nftw(folder, stop_at_file, OPEN_FOLDERS, 0);
    if (rc < 0 && errno != ENOENT && errno != ENOTDIR)
        return err_sys(err, errno, "%s", folder);
    *found = rc > 0;
    return 0;
}

static struct strings image_folders(const char *path) {
    struct strings folders = {0};
    for (unsigned level = 1; level <= SERVICE_LEVEL; level++)
        if (above(path, level) < above(path, level - 1))
            strings_adopt(&folders, xasprintf("%.*smeta/image/", (int)above(path, level), path));
    /* A volume with partitioned prefixes puts a hash before each partition's service folder, but
     * not before that of the images. */
    const char *service = path + above(path, SERVICE_LEVEL + 1);
    size_t volume = above(path, SERVICE_LEVEL + 2);
    if (is_service(service) && consists_of(path + volume, "0123456789abcdef"))
        strings_adopt(&folders,
                      xasprintf("%.*s%.*s/meta/image/", (int)volume, path, UUID_LENGTH, service));
    return folders;
}

int lake_find_snapshot(const struct format_scan *scan, char **hold, struct err *err) {
    struct place place = place_of(scan);
    struct strings folders = image_folders(place.path);
    int rc = 0;
    for (size_t i = 0; rc == 0 && !*hold && i < folders.count; i++) {
        bool found = false;
        rc = holds_files(scan, place.local, folders.items[i], &found, err);
        if (rc < 0 && err->code == ERR_DENIED) {
            *hold = xasprintf("%s may not be listed, and could hold a cluster snapshot; if none "
                              "needs old versions, pass --ignore-snapshots",
                              folders.items[i]);
            rc = 0;
        } else if (found) {
            *hold = xasprintf("%s holds a cluster snapshot, which may need any old version; if it "
                              "will not be restored, pass --ignore-snapshots",
                              folders.items[i]);
        }
    }
    strings_free(&folders);
    free(place.path);
    return rc;
}
