/* POSIX ACLs, in the form in which the kernel gives them as extended attributes. See acl(5). */
#include "backend/local/entries.h"

#include "backend/local/internal.h"
#include "base/mem.h"
#include "base/text.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[XATTR_SIZE_MAX / sizeof(struct posix_acl_xattr_entry)];
};

/* Gives its size, 0 if there is none, or -1 and errno. With no `name` it is that of `fd` itself. */
static ssize_t read_acl(int fd, const char *name, const char *which, struct acl *acl) {
    char *path = name ? xasprintf("/proc/self/fd/%d/%s", fd, name) : NULL;
    /* The kernel clears as much memory as it is offered, and nearly always there is no ACL. */
    ssize_t size = path ? lgetxattr(path, which, NULL, 0) : fgetxattr(fd, which, NULL, 0);
    if (size > 0)
        size = path ? lgetxattr(path, which, acl, sizeof *acl)
                    : fgetxattr(fd, which, acl, sizeof *acl);
    free(path);
    return size < 0 && (errno == ENODATA || errno == ENOTSUP) ? 0 : size;
}

/* The rights that all entries with one of those tags give. */
static mode_t common_rights(const struct acl *acl, ssize_t size, unsigned tags) {
    mode_t rights = S_IRWXO;
    for (size_t i = 0; sizeof acl->header + (i + 1) * sizeof *acl->entries <= (size_t)size; i++)
        if (le16toh(acl->entries[i].e_tag) & tags)
            rights &= le16toh(acl->entries[i].e_perm);
    return rights;
}

static bool has_tag(const struct acl *acl, ssize_t size, unsigned tags) {
    for (size_t i = 0; sizeof acl->header + (i + 1) * sizeof *acl->entries <= (size_t)size; i++)
        if (le16toh(acl->entries[i].e_tag) & tags)
            return true;
    return false;
}

/* A named user may be in the file's group or not, and a named group's member among the others. */
mode_t local_withheld_rights(struct store *store, const char *key) {
    int root = ((struct local *)store)->root;
    struct acl acl;
    ssize_t size = read_acl(root, key, ACCESS_ACL, &acl);
    if (size < 0 && errno == ENOENT) {
        char *folder = xstrndup(key, key_folder_length(key));
        size = read_acl(root, folder, DEFAULT_ACL, &acl);
        size = size < 0 && errno == ENOENT ? 0 : size;
        free(folder);
    }
    if (size < 0)
        return S_IRWXG | S_IRWXO;
    mode_t group = common_rights(&acl, size, ACL_USER | ACL_GROUP_OBJ);
    mode_t others = has_tag(&acl, size, ACL_USER | ACL_GROUP)
                        ? common_rights(&acl, size, ACL_USER | ACL_GROUP | ACL_MASK)
                        : S_IRWXO;
    return (S_IRWXG | S_IRWXO) & ~(group << 3 | others);
}

mode_t local_mode_limit(struct store *store, const char *folder) {
    struct acl acl;
    ssize_t size = read_acl(((struct local *)store)->root, folder, DEFAULT_ACL, &acl);
    if (size <= 0)
        return ALLPERMS;
    unsigned group = has_tag(&acl, size, ACL_MASK) ? ACL_MASK : ACL_GROUP_OBJ;
    return (ALLPERMS & ~(S_IRWXG | S_IRWXO)) | common_rights(&acl, size, group) << 3 |
           common_rights(&acl, size, ACL_OTHER);
}

/* What `fd` has inherited from its folder goes too. */
static int copy_acl(int fd, int model_fd, const char *model_name, const char *which) {
    struct acl acl;
    ssize_t size = read_acl(model_fd, model_name, which, &acl);
    if (size > 0)
        return fsetxattr(fd, which, &acl, (size_t)size, 0);
    if (size < 0 && errno != ENOENT)
        return -1;
    return read_acl(fd, NULL, which, &acl) > 0 ? fremovexattr(fd, which) : 0;
}

int copy_permissions(int fd, const struct stat *model, int model_fd, const char *model_name) {
    bool is_folder = S_ISDIR(model->st_mode);
    if (copy_acl(fd, model_fd, model_name, ACCESS_ACL) < 0 ||
        (is_folder && copy_acl(fd, model_fd, model_name, DEFAULT_ACL) < 0))
        return -1;
    mode_t mode = model->st_mode & (is_folder ? ALLPERMS : ACCESSPERMS);
    return give_permissions(fd, (struct permissions){model->st_uid, model->st_gid, mode});
}
