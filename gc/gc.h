/* gc/gc.h: the tables of one source: what they use, and what may go.
 * Threads: any call may overlap any other, except gc_close(). Calls wait on the store. */
#pragma once

#include "gc/delete/vacuum.h"
#include "gc/report/report.h"

/* Opens or makes `state_dir`/catalog.db, with no request to the store. Borrows the source and the
 * clock, and copies the hooks, which may be NULL. References come from every table of the source.
 */
int gc_open(struct gc **out, const char *state_dir, const struct source *source,
            const struct gc_hooks *hooks, struct clock *clock, struct err *err);
void gc_close(struct gc *gc);
const char *gc_state_dir(const struct gc *gc);

/* Whether a table that is known so far holds the key; if so, the length of the innermost one's
 * root. It never waits, so a read may ask. */
bool gc_table_of(struct gc *gc, const char *key, size_t *root_length);
