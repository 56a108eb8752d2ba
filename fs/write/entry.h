/* fs/write/entry.h: the stored form of one entry of the journal. Pure.
 *
 * It is four fields, each ended by a NUL, because a key need not be UTF-8: the format's version,
 * the store's identity, the key, and the upload's id (empty for a probe). */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* A probe's key is a table's root, this, and a token. */
#define PROBE_PREFIX "_tarn/probe-"

/* An unfinished upload, or with no `upload_id`, a probe that is to be deleted. */
struct leftover {
    const char *key, *upload_id;
};

void entry_encode(const char *identity, const struct leftover *leftover, struct buf *out);
/* The results point into `text`. ERR_UNSUPPORTED for another version; ERR_CORRUPT if it was cut
 * short, or would have a key deleted that is no probe. */
int entry_decode(const struct buf *text, const char **identity, struct leftover *out,
                 struct err *err);
