/* fs/tree/turns.h: keeps apart what must not overlap in the store: two changes to one file, a
 * change under a folder that is being renamed, a commit and the reaper's deletes in its table.
 * Threads: the caller holds the tree's lock. */
#ifndef TARN_FS_TREE_TURNS_H
#define TARN_FS_TREE_TURNS_H

#include "fs/tree/tree.h"

/* The right to change a node, a name in a folder, or both. The caller zeroes it, fills in what it
 * is for, and holds those nodes. */
struct turn {
    struct node *node;
    struct node *folder;
    const char *name;
    bool makes_folder; /* `name` is to be a folder */

    /* Set by turn_take(), and right until turn_end(). */
    char *key;     /* of `node`; NULL if it has no name any more */
    char *new_key; /* of `name` */

    bool held, is_batch;
    LIST_ENTRY(turn) link;
};

int turn_take(struct tree *tree, struct turn *turn, struct ask *ask);
void turn_end(struct tree *tree, struct turn *turn);
/* Waits until no change or delete is under way that concerns the node. */
int turns_wait_for(struct tree *tree, const struct node *node, struct ask *ask);

/* As struct gc_hooks describes them. turns_begin_batch() waits for the table's commits. */
bool turns_begin_batch(struct tree *tree, const char *table);
void turns_end_batch(struct tree *tree, const char *table);
/* False if the file is open or being changed. */
bool turns_claim(struct tree *tree, const char *key);
/* Waits until the key is not claimed. */
int turns_wait_for_claim(struct tree *tree, const char *key, struct ask *ask);

#endif
