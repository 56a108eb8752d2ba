#include "fs/ops/mount.h"

#include "fs/ops/access.h"
#include "fs/ops/edit.h"
#include "fs/posix.h"

#include <sys/param.h>

/* A file's attributes change only through the kernel, or else the node is withdrawn. */
static const double STORED_ATTRIBUTE_SECONDS = 3600;

/* The kernel rounds a time-out up to its next tick. */
enum { KERNEL_TICK_US = 10 * 1000 };

fuse_ino_t id_of(const struct fs *fs, const struct node *node) {
    return node == fs->tree.nodes.root ? FUSE_ROOT_ID : (uintptr_t)node;
}

struct node *node_of(const struct fs *fs, fuse_ino_t id) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return id == FUSE_ROOT_ID ? fs->tree.nodes.root : (struct node *)(uintptr_t)id;
}

struct stat node_stat(struct fs *fs, struct node *node) {
    access_load(fs, node);
    mode_t type = node->is_folder ? S_IFDIR : node_is_link(node) ? S_IFLNK : S_IFREG;
    struct stat stat = stat_of(node->permissions, node->inode, type, node->size, node->mtime_ms);
    stat.st_mode &= ~node->withheld;
    if (!node->attached)
        stat.st_nlink = 0;
    return stat;
}

double node_stat_timeout(const struct fs *fs, const struct node *node) {
    if (node->edit || !node->attached || node_is_stand_in(node) || node->access == ACCESS_UNKNOWN)
        return 0;
    if (node->is_folder || node_is_link(node))
        return (double)MIN(fs->options->metadata_ttl_ms, SECOND_MS) / SECOND_MS;
    return STORED_ATTRIBUTE_SECONDS;
}

struct fuse_entry_param node_entry(struct fs *fs, struct found found) {
    struct stat attributes = node_stat(fs, found.node);
    struct fuse_entry_param entry = {
        .ino = id_of(fs, found.node),
        .attr = attributes,
        .attr_timeout = node_stat_timeout(fs, found.node),
        .entry_timeout = node_is_stand_in(found.node)
                             ? 0
                             : (double)MAX(found.valid_us - KERNEL_TICK_US, 0) / 1e6,
    };
    node_count_lookup(&fs->tree.nodes, found.node);
    node_release(&fs->tree.nodes, found.node);
    notifier_check_crowding(&fs->notifier);
    return entry;
}

bool node_is_gone(const struct node *node) {
    bool is_lost = node->edit && node->edit->lost;
    return !node->attached && !node->is_folder && node->opens == (is_lost ? node->writers : 0);
}

void node_withdraw(struct fs *fs, struct node *node, enum withdrawal withdrawal) {
    if (!node->attached || node->standing > 0)
        return;
    node_hold(node);
    node_detach(&fs->tree.nodes, node);
    notifier_withdraw(&fs->notifier, node, withdrawal);
    node_release(&fs->tree.nodes, node);
}

void node_went_stale(struct fs *fs, struct node *node) {
    if (!node->attached || node->edit)
        return;
    char *key = node_key(&fs->tree.nodes, node);
    names_doubt(&fs->tree.names, key);
    free(key);
    node_withdraw(fs, node, WITHDRAW_NOW);
}
