/* fs/write/copy.h: one object copied inside the store. */
#pragma once

#include "fs/write/writer.h"

/* Waits. Copies exactly that version, else ERR_STALE or ERR_NOT_FOUND. A failure is the caller's to
 * report, and *out the caller's to free. */
int copy_version(struct writer *writer, const struct object *source, const struct target *to,
                 struct object *out, struct err *err);
