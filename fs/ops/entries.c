#include "fs/ops/ops.h"

#include "fs/ops/change.h"
#include "fs/ops/edit.h"

#include <errno.h>

int op_mkdir(struct call *call) {
    struct fs *fs = call->fs;
    int result = change_check_name(fs, call->node, call->name);
    if (result != 0)
        return result;
    if (!call->ask.may_wait)
        return MUST_WAIT;
    struct turn turn = {.folder = call->node, .name = call->name, .makes_folder = true};
    result = turn_take(&fs->tree, &turn, &call->ask);
    if (result != 0)
        return result;
    result = change_make_folder(fs, turn.new_key);
    if (result == 0) {
        change_vacate(fs, call->node, call->name);
        struct node *node =
            change_add_node(call, call->node, call->name, S_IFDIR | call->attributes.st_mode);
        reply_entry(call, tree_vouch(&fs->tree, node));
        node_release(&fs->tree.nodes, node);
    }
    turn_end(&fs->tree, &turn);
    return result;
}

int op_rmdir(struct call *call) {
    struct fs *fs = call->fs;
    if (!call->ask.may_wait)
        return MUST_WAIT;
    struct turn turn = {.folder = call->node, .name = call->name, .makes_folder = true};
    int result = turn_take(&fs->tree, &turn, &call->ask);
    if (result != 0)
        return result;
    result = change_check_empty(fs, node_child(call->node, call->name), turn.new_key);
    if (result == 0)
        result = change_delete(fs, turn.new_key);
    if (result == 0) {
        names_doubt_under(&fs->tree.names, turn.new_key);
        failures_clear(&fs->failures, turn.new_key);
        change_vacate(fs, call->node, call->name);
        change_touch(fs, call->node);
    }
    turn_end(&fs->tree, &turn);
    return result;
}

static int unlink_in_turn(struct call *call, struct node *node, const char *key) {
    struct fs *fs = call->fs;
    if (!key)
        return ESTALE;
    if (node->etag) {
        if (!call->ask.may_wait)
            return MUST_WAIT;
        edit_preserve(fs, node);
        int result = change_delete(fs, key);
        if (result != 0)
            return result;
    }
    failures_clear(&fs->failures, key);
    change_vacate(fs, call->node, call->name);
    change_touch(fs, call->node);
    return 0;
}

int op_unlink(struct call *call) {
    struct fs *fs = call->fs;
    struct turn turn = {0};
    int result = change_find(call, &turn.node);
    if (result != 0)
        return result;
    result = turn.node->is_folder ? EISDIR : turn_take(&fs->tree, &turn, &call->ask);
    if (result == 0) {
        result = unlink_in_turn(call, turn.node, turn.key);
        edit_end_turn(fs, &turn);
    }
    node_release(&fs->tree.nodes, turn.node);
    return result;
}
