/* gc/inspect/view.h: whether a file of a view may be read. Any thread may ask. */
#ifndef TARN_GC_INSPECT_VIEW_H
#define TARN_GC_INSPECT_VIEW_H

#include "gc/gc.h"

/* The request's prefix is the folder of `key`, a file of the live view or of a version's. Sets
 * *objection to static text if its rows would be wrong when read alone, and else to NULL. As fresh
 * as gc_view_list(). */
int gc_view_check(struct gc *gc, const struct gc_request *request, const struct gc_view *view,
                  const char *key, const char **objection, struct err *err);

#endif
