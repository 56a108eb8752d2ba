#include "fs/tree/nodes.h"

#include "base/mem.h"
#include "base/text.h"
#include "fs/tree/page.h"

#include <xxhash.h>

#define INODE_MASK ((UINT64_C(1) << 62) - 1)
enum { ROOT_INODE = 1 };

static const size_t KEPT_LIMITS[KEEPING_COUNT] = {[KEEP_INODE] = 10000, [KEEP_ATTRIBUTES] = 50000};

/* The number of a node that has left the name it was derived from. */
struct reserved_inode {
    UT_hash_handle hh;
    uint64_t inode;
};

void nodes_init(struct nodes *nodes, const char *prefix, int64_t mtime_ms) {
    *nodes = (struct nodes){.prefix = prefix, .started_ms = mtime_ms, .count = 1};
    TAILQ_INIT(&nodes->known);
    for (int i = 0; i < KEEPING_COUNT; i++)
        TAILQ_INIT(&nodes->kept[i]);
    nodes->root = xmalloc(sizeof *nodes->root);
    *nodes->root = (struct node){
        .name = xstrdup(""),
        .inode = ROOT_INODE,
        .holds = 1,
        .is_folder = true,
        .attached = true,
        .mtime_ms = mtime_ms,
    };
}

static struct reserved_inode *find_reserved(const struct nodes *nodes, uint64_t inode) {
    struct reserved_inode *reserved;
    HASH_FIND(hh, nodes->reserved, &inode, sizeof inode, reserved);
    return reserved;
}

static void reserve_inode(struct nodes *nodes, struct node *node) {
    if (node->reserves_inode || find_reserved(nodes, node->inode))
        return;
    struct reserved_inode *reserved = xcalloc(1, sizeof *reserved);
    reserved->inode = node->inode;
    HASH_ADD(hh, nodes->reserved, inode, sizeof reserved->inode, reserved);
    node->reserves_inode = true;
}

static uint64_t inode_of_name(const char *name, uint64_t seed) {
    return XXH3_64bits_withSeed(name, strlen(name), seed) & INODE_MASK;
}

uint64_t nodes_inode_for(const struct nodes *nodes, const struct node *parent, const char *name) {
    uint64_t inode = inode_of_name(name, parent->inode);
    while (inode <= ROOT_INODE || find_reserved(nodes, inode))
        inode = inode_of_name(name, ~inode);
    return inode;
}

static void leave_parent(struct node *node) {
    if (node->attached && node->parent)
        HASH_DEL(node->parent->children, node);
    node->attached = false;
}

static void free_unused(struct nodes *nodes, struct node *node) {
    while (node && node->holds == 0 && node->lookups == 0) {
        struct node *parent = node->parent;
        leave_parent(node);
        struct reserved_inode *reserved =
            node->reserves_inode ? find_reserved(nodes, node->inode) : NULL;
        if (reserved)
            HASH_DEL(nodes->reserved, reserved);
        free(reserved);
        free(node->name);
        free(node->etag);
        free(node);
        nodes->count--;
        if (parent)
            parent->holds--;
        node = parent;
    }
}

void node_hold(struct node *node) {
    node->holds++;
}

void node_release(struct nodes *nodes, struct node *node) {
    if (!node)
        return;
    node->holds--;
    free_unused(nodes, node);
}

void node_touch(struct nodes *nodes, struct node *node) {
    TAILQ_REMOVE(&nodes->known, node, in_known);
    TAILQ_INSERT_TAIL(&nodes->known, node, in_known);
}

void node_count_lookup(struct nodes *nodes, struct node *node) {
    if (node->lookups++ > 0) {
        node_touch(nodes, node);
        return;
    }
    TAILQ_INSERT_TAIL(&nodes->known, node, in_known);
    nodes->known_count++;
}

void node_forget(struct nodes *nodes, struct node *node, uint64_t lookups) {
    if (node->lookups == 0)
        return;
    node->lookups -= lookups < node->lookups ? lookups : node->lookups;
    if (node->lookups > 0)
        return;
    TAILQ_REMOVE(&nodes->known, node, in_known);
    nodes->known_count--;
    free_unused(nodes, node);
}

static void stop_keeping(struct nodes *nodes, struct node *node) {
    if (node->keeping == KEEP_NOT)
        return;
    TAILQ_REMOVE(&nodes->kept[node->keeping], node, in_kept);
    nodes->kept_count[node->keeping]--;
    node->keeping = KEEP_NOT;
    node_release(nodes, node);
}

void node_keep(struct nodes *nodes, struct node *node, enum keeping keeping) {
    if (!node->attached || keeping < node->keeping)
        return;
    node_hold(node);
    stop_keeping(nodes, node);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misreads the list macros */
    node->keeping = keeping;
    TAILQ_INSERT_TAIL(&nodes->kept[keeping], node, in_kept);
    if (++nodes->kept_count[keeping] > KEPT_LIMITS[keeping])
        stop_keeping(nodes, TAILQ_FIRST(&nodes->kept[keeping]));
}

void nodes_free(struct nodes *nodes) {
    for (int i = 0; i < KEEPING_COUNT; i++)
        while (!TAILQ_EMPTY(&nodes->kept[i]))
            stop_keeping(nodes, TAILQ_FIRST(&nodes->kept[i]));
    while (!TAILQ_EMPTY(&nodes->known))
        node_forget(nodes, TAILQ_FIRST(&nodes->known), UINT64_MAX);
    node_release(nodes, nodes->root);
}

struct node *node_child(const struct node *folder, const char *name) {
    struct node *child;
    HASH_FIND_STR(folder->children, name, child);
    return child;
}

struct node *nodes_find(const struct nodes *nodes, const char *key) {
    const char *rest = text_after(key, nodes->prefix);
    struct node *node = rest ? nodes->root : NULL;
    while (node && *rest) {
        size_t length = strcspn(rest, "/");
        bool wants_folder = rest[length] == '/';
        struct node *child;
        HASH_FIND(hh, node->children, rest, length, child);
        node = child && child->is_folder == wants_folder ? child : NULL;
        rest += length + wants_folder;
    }
    return node;
}

static void join_parent(struct node *node, struct node *parent, const char *name) {
    char *copy = xstrdup(name);
    free(node->name);
    node->name = copy;
    node->parent = parent;
    node->attached = true;
    node_hold(parent);
    HASH_ADD_KEYPTR(hh, parent->children, node->name, strlen(node->name), node);
}

struct node *nodes_add(struct nodes *nodes, struct node *parent, const char *name, bool is_folder) {
    struct node *node = xmalloc(sizeof *node);
    *node = (struct node){
        .inode = nodes_inode_for(nodes, parent, name),
        .holds = 1,
        .is_folder = is_folder,
        .mtime_ms = nodes->started_ms,
    };
    join_parent(node, parent, name);
    nodes->count++;
    if (node->inode != inode_of_name(name, parent->inode))
        node_keep(nodes, node, KEEP_INODE);
    return node;
}

void node_stand(struct nodes *nodes, struct node *node) {
    for (; node; node = node->parent)
        if (node->standing++ == 0)
            LIST_INSERT_HEAD(&nodes->standing, node, in_standing);
}

void node_stop_standing(struct node *node) {
    for (; node; node = node->parent)
        if (--node->standing == 0)
            LIST_REMOVE(node, in_standing);
}

void node_detach(struct nodes *nodes, struct node *node) {
    reserve_inode(nodes, node);
    leave_parent(node);
    stop_keeping(nodes, node);
}

void node_move(struct nodes *nodes, struct node *node, struct node *parent, const char *name) {
    struct node *old_parent = node->parent;
    reserve_inode(nodes, node);
    leave_parent(node);
    join_parent(node, parent, name);
    node->version++;
    nodes->moves += node->is_folder;
    node_keep(nodes, node, KEEP_INODE);
    node_release(nodes, old_parent);
}

void node_set_etag(struct node *node, const char *etag) {
    char *copy = xstrdup(etag);
    free(node->etag);
    node->etag = copy;
    node->version++;
}

char *node_child_key(const struct nodes *nodes, const struct node *folder, const char *name,
                     bool is_folder) {
    size_t prefix_length = strlen(nodes->prefix);
    size_t length = prefix_length;
    for (const struct node *node = folder; node->parent; node = node->parent)
        length += strlen(node->name) + 1;
    char *key = xmalloc(length + strlen(name) + 2);
    memcpy(stpcpy(key + length, name), is_folder ? "/" : "\0", 2);
    for (const struct node *node = folder; node->parent; node = node->parent) {
        size_t name_length = strlen(node->name);
        key[--length] = '/';
        length -= name_length;
        memcpy(key + length, node->name, name_length);
    }
    memcpy(key, nodes->prefix, prefix_length);
    return key;
}

char *node_key(const struct nodes *nodes, const struct node *node) {
    if (!node->parent)
        return xstrdup(nodes->prefix);
    return node_child_key(nodes, node->parent, node->name, node->is_folder);
}

struct object node_object(const struct nodes *nodes, const struct node *node) {
    return (struct object){node_key(nodes, node), xstrdup(node->etag), node->size, node->mtime_ms};
}

bool node_is_link(const struct node *node) {
    return text_equal(node->etag, LINK_ETAG);
}

bool node_is_moving(const struct node *node) {
    while (node && !node->moving)
        node = node->parent;
    return node != NULL;
}

bool node_has_changes(const struct node *node) {
    return node->edit && !node->edit_is_stored;
}

bool node_is_local(const struct node *node) {
    return node_has_changes(node) || node->busy > 0 || node->standing > 0 || node_is_moving(node);
}
