/* gc/find/atlas.h: the folders of one source but for its tables' own, and when to list each again.
 * For one thread at a time. */
#ifndef TARN_GC_FIND_ATLAS_H
#define TARN_GC_FIND_ATLAS_H

#include "gc/find/finder.h"

struct atlas;

struct atlas *atlas_new(const char *prefix);
void atlas_free(struct atlas *atlas);

/* As finder_search() and finder_doubt(). */
int atlas_search(struct atlas *atlas, struct store *store, struct clock *clock,
                 const struct search_terms *terms, struct work *work, struct search_result *out,
                 struct err *err);
void atlas_doubt(struct atlas *atlas, const char *root);
/* The last shared round no longer stands in for the next. */
void atlas_end_reuse(struct atlas *atlas);

#endif
