/* gc/find/tree.h: the folders of one source outside its tables, and when to list each again.
 * For one thread at a time. */
#ifndef TARN_GC_FIND_TREE_H
#define TARN_GC_FIND_TREE_H

#include "gc/find/finder.h"

struct tree;

struct tree *tree_new(const char *prefix);
void tree_free(struct tree *tree);

/* As finder_search() and finder_doubt(). */
int tree_search(struct tree *tree, struct store *store, struct clock *clock,
                enum search_depth depth, struct work *work, struct known_tables *out,
                struct err *err);
void tree_doubt(struct tree *tree, const char *root);

#endif
