/* backend/local/entries.h: what a directory has and a bucket has not: modes, owners and symbolic
 * links. `store` is a source's `directory`, and a folder's key ends in '/'. Each call blocks, and
 * any thread may make it. One that gives an int gives 0 or an errno. */
#pragma once

#include "backend/store.h"

#include <sys/stat.h>

/* Of a link itself, not of what it points to. */
int local_status(struct store *store, const char *key, struct stat *out);
bool local_has_version(struct store *store, const char *key, const char *etag);
/* The rights that the mode must lose to give nobody more than the key's ACL does, or for a key that
 * does not exist yet, the ACL that it will inherit. */
mode_t local_withheld_rights(struct store *store, const char *key);
/* The bits that the folder's default ACL leaves in the mode of something new. */
mode_t local_mode_limit(struct store *store, const char *folder);
/* Leaves alone each member that is -1. A file must have the version `etag`, else ESTALE, and gets
 * another, which the caller frees. */
int local_set_permissions(struct store *store, const char *key, const char *etag,
                          struct permissions permissions, char **new_etag);
/* Makes each folder at or under `from` again under `to`, with the same permissions. If one
 * holds a link or special file, which cannot be copied, it makes none and gives ENOTSUP. */
int local_mirror_folders(struct store *store, const char *from, const char *to);

/* Whether a folder on the way from the folder `top` down to `key` shuts out someone whom `top` lets
 * in. In doubt it does. */
bool local_is_sheltered(struct store *store, const char *top, const char *key);
/* Makes the folder if it is missing, and shuts out all but its owner. */
int local_make_private(struct store *store, const char *key);

/* A target that climbs out of the directory is made absolute, so that it means the same wherever
 * the directory is shown. The caller frees it. */
int local_read_link(struct store *store, const char *key, char **target);
int local_remove_link(struct store *store, const char *key);
