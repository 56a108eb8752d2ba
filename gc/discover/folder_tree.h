/* gc/discover/folder_tree.h: the folders of one source in which a table could lie, and when each is
 * due to be listed again. For one thread at a time. */
#pragma once

#include "gc/discover/finder.h"

struct folder_tree;

struct folder_tree *folder_tree_new(const char *prefix);
void folder_tree_free(struct folder_tree *tree);

/* As finder_search() and finder_doubt(). */
int folder_tree_search(struct folder_tree *tree, struct store *store, struct clock *clock,
                       const struct search_terms *terms, struct work *work,
                       struct search_result *out, struct err *err);
void folder_tree_doubt(struct folder_tree *tree, const char *root);
/* Makes the next shared search list the folders again, and not reuse the last round. */
void folder_tree_end_reuse(struct folder_tree *tree);
