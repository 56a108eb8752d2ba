/* table/starrocks/decode.h: from a metadata or log file to the data files it names. Pure. */
#pragma once

#include "base/units.h"
#include "table/digest.h"
#include "table/starrocks/framing.h"
#include "table/starrocks/names.h"

/* The limit on a file, and on the names in it once those of vector indexes are spelled out. */
#define LAKE_MAX_FILE_BYTES (256 * MIB)
enum { LAKE_DIGEST_VERSION = 2 };

enum lake_flag {
    LAKE_COMPACTED = 1,
    LAKE_CAPTURED = 2, /* change data capture reads old versions */
    LAKE_LINKS = 4,    /* a log of a schema change or replication, which can adopt old files */
    LAKE_CHAINED = 8,  /* it names the versions before it, for readers of changes */
};

/* What one file says about one tablet. The lists are runs of digest_text(). */
struct lake_record {
    int64_t tablet;
    int64_t commit_ms; /* 0 if there is none */
    unsigned flags;
    struct digest needed;
    struct digest garbage; /* from this version on */
};

/* Appends a record for each tablet in the file. Fails unless all of the file is understood and
 * agrees with its name. */
int lake_decode(const struct lake_name *name, struct lake_bytes file, struct buf *out,
                struct err *err);

/* Reads the next of those records; false after the last. It borrows the digest's bytes. */
bool lake_next_record(struct digest *digest, struct lake_record *out);
