/* gc/delete/vacuum.h: deletes what is due in every table under a prefix. Any thread may call. */
#pragma once

#include "gc/model/report.h"

/* One pass. each() gets every file that went, or in a dry run would go, one call at a time. A
 * refused table is no failure; a key that could not be deleted is, and the report is still whole.
 */
int gc_vacuum(struct gc *gc, const struct gc_request *request, bool dry_run, gc_file_fn each,
              void *context, struct gc_report *out, struct err *err);
