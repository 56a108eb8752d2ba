#include "fs/tree/turns.h"

#include "base/hash.h"
#include "base/text.h"

#include <errno.h>

/* A key that the reaper may be deleting. */
struct claim {
    UT_hash_handle hh;
    char name[]; /* the key */
};

static bool covers(const char *outer, const char *key) {
    if (!outer || !key)
        return false;
    bool is_folder = !*outer || text_ends_with(outer, "/");
    return is_folder ? text_starts_with(key, outer) : strcmp(outer, key) == 0;
}

static bool overlap(const char *a, const char *b) {
    return covers(a, b) || covers(b, a);
}

static bool touches(const struct turn *turn, const char *key) {
    return overlap(turn->key, key) || overlap(turn->new_key, key);
}

static bool moves_folder(const struct turn *turn) {
    return turn->node && turn->node->is_folder && turn->name;
}

static bool is_log_key_of(const char *table, const char *key) {
    return covers(table, key) && key_in_log_folder(key);
}

static bool commits_to(const struct turn *turn, const char *table) {
    return is_log_key_of(table, turn->key) || is_log_key_of(table, turn->new_key);
}

static bool is_claimed(const struct tree *tree, const char *key) {
    struct claim *claim = NULL;
    if (key)
        HASH_FIND_STR(tree->claims, key, claim);
    return claim != NULL;
}

static bool holds_up(const struct turn *held, const struct turn *turn) {
    if (held->is_batch)
        return commits_to(turn, held->key) || (moves_folder(turn) && touches(turn, held->key));
    return (turn->node && held->node == turn->node) || touches(held, turn->key) ||
           touches(held, turn->new_key);
}

static bool must_wait(const struct tree *tree, const struct turn *turn) {
    const struct turn *other;
    LIST_FOREACH (other, &tree->turns, link) {
        if (other->held && holds_up(other, turn))
            return true;
    }
    return is_claimed(tree, turn->key) || is_claimed(tree, turn->new_key);
}

static int wait_once(struct tree *tree, struct ask *ask) {
    if (!ask->may_wait)
        return MUST_WAIT;
    if (ask->abandoned)
        return EINTR;
    lock_wait_us(&tree->turn_ended, &tree->lock, ASK_POLL_US);
    return 0;
}

static void find_keys(const struct tree *tree, struct turn *turn) {
    free(turn->key);
    free(turn->new_key);
    turn->key = turn->node && turn->node->attached ? node_key(&tree->nodes, turn->node) : NULL;
    turn->new_key = turn->name
                        ? node_child_key(&tree->nodes, turn->folder, turn->name, turn->makes_folder)
                        : NULL;
}

int turn_take(struct tree *tree, struct turn *turn, struct ask *ask) {
    /* It is listed while it waits, so that the reaper cannot pass it batch after batch. */
    LIST_INSERT_HEAD(&tree->turns, turn, link);
    for (find_keys(tree, turn); must_wait(tree, turn); find_keys(tree, turn)) {
        int result = wait_once(tree, ask);
        if (result != 0) {
            turn_end(tree, turn);
            return result;
        }
    }
    turn->held = true;
    if (turn->node) {
        turn->node->busy++;
        turn->node->moving = moves_folder(turn);
    }
    return 0;
}

void turn_end(struct tree *tree, struct turn *turn) {
    if (turn->held && turn->node) {
        turn->node->busy--;
        turn->node->moving = false;
    }
    LIST_REMOVE(turn, link);
    free(turn->key);
    free(turn->new_key);
    turn->key = turn->new_key = NULL;
    turn->held = false;
    pthread_cond_broadcast(&tree->turn_ended);
}

int turns_wait_for(struct tree *tree, const struct node *node, struct ask *ask) {
    for (;;) {
        const struct node *above = node;
        while (above && above->busy == 0)
            above = above->parent;
        int result = above ? wait_once(tree, ask) : 0;
        if (!above || result != 0)
            return result;
    }
}

int turns_wait_for_claim(struct tree *tree, const char *key, struct ask *ask) {
    int result = 0;
    while (result == 0 && is_claimed(tree, key))
        result = wait_once(tree, ask);
    return result;
}

bool turns_begin_batch(struct tree *tree, const char *table) {
    for (;;) {
        bool commit_pending = false;
        const struct turn *turn;
        LIST_FOREACH (turn, &tree->turns, link) {
            if (moves_folder(turn) && touches(turn, table))
                return false;
            commit_pending |= !turn->is_batch && commits_to(turn, table);
        }
        if (!commit_pending)
            break;
        lock_wait(&tree->turn_ended, &tree->lock);
    }
    struct turn *batch = xmalloc(sizeof *batch);
    *batch = (struct turn){.key = xstrdup(table), .held = true, .is_batch = true};
    LIST_INSERT_HEAD(&tree->turns, batch, link);
    return true;
}

static bool is_in_batch(const struct tree *tree, const char *key) {
    const struct turn *turn;
    LIST_FOREACH (turn, &tree->turns, link) {
        if (turn->is_batch && covers(turn->key, key))
            return true;
    }
    return false;
}

void turns_end_batch(struct tree *tree, const char *table) {
    struct turn *batch;
    LIST_FOREACH (batch, &tree->turns, link) {
        if (batch->is_batch && strcmp(batch->key, table) == 0)
            break;
    }
    if (!batch)
        return;
    turn_end(tree, batch);
    free(batch);

    struct claim *claim;
    struct claim *next;
    HASH_ITER (hh, tree->claims, claim, next) {
        if (!is_in_batch(tree, claim->name)) {
            HASH_DEL(tree->claims, claim);
            free(claim);
        }
    }
}

bool turns_claim(struct tree *tree, const char *key) {
    const struct node *node = nodes_find(&tree->nodes, key);
    if (node && (node->opens > 0 || node->edit))
        return false;
    const struct turn *turn;
    LIST_FOREACH (turn, &tree->turns, link) {
        if (!turn->is_batch && turn->held && touches(turn, key))
            return false;
    }
    struct claim *claim;
    HASH_FIND_OR_ADD(tree->claims, key, claim);
    return true;
}
