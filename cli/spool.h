/* cli/spool.h: a set of files in key order, kept in a temporary database, since a command can name
 * more of them than memory holds. One thread at a time. */
#pragma once

#include "gc/gc.h"

struct spool;

int spool_open(struct spool **out, struct err *err);
/* A gc_file_fn whose context is the spool. A failure shows in spool_replay(). */
void spool_add(void *spool, const struct object *object);
int spool_replay(struct spool *spool, gc_file_fn each, void *context, struct err *err);
/* NULL is fine. */
void spool_close(struct spool *spool);
