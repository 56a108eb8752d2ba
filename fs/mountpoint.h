/* fs/mountpoint.h: mount points as seen from outside the daemon. */
#pragma once

#include "base/err.h"

#include <stdbool.h>

/* Where a path lies. */
struct place {
    char *path;       /* absolute, with no link, "." or ".." in the part that exists */
    char *mountpoint; /* of the file system that holds it */
    char *inside;     /* the rest of `path`, with no '/' at either end */
    bool exists;
    bool is_tarn; /* that file system is a Tarn mount, working or crashed */
};

/* Works for a path that does not exist, and on a crashed mount. */
int place_find(struct place *out, const char *path, struct err *err);
void place_free(struct place *place);
/* Whether it is a Tarn mount whose daemon has gone. */
bool place_is_crashed(const struct place *place);

/* Whether the absolute `path` is `folder` or lies under it. */
bool path_within(const char *path, const char *folder);

/* Checks that FUSE can be used and that `path` is an empty folder, after clearing a crashed Tarn
 * mount from it. The caller frees *resolved. */
int mountpoint_prepare(const char *path, bool allow_other, char **resolved, struct err *err);

/* ERR_BUSY if it is in use, unless `lazy`. */
int mountpoint_detach(const char *mountpoint, bool lazy, struct err *err);
