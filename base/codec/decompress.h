/* base/codec/decompress.h: whole blocks, from memory to memory. Any thread may call these.
 * Input that is cut, damaged or followed by other bytes is ERR_CORRUPT. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_SNAPPY,  /* one raw block, with no framing */
    COMPRESSION_ZSTD,    /* one or more frames */
    COMPRESSION_GZIP,    /* one or more members */
    COMPRESSION_DEFLATE, /* raw; up to 4 more bytes may follow, a zlib checksum left by a writer */
    COMPRESSION_BROTLI,
    COMPRESSION_LZ4, /* one raw block; only its size shows that it was cut after a literal */
    /* Blocks behind their sizes, as Hadoop writes them; or one raw block, which older Parquet
     * writers put under the same name. */
    COMPRESSION_LZ4_HADOOP,
};

/* Appends the output to `out`; ERR_UNSUPPORTED if it is longer than `limit`. On failure `out` is
 * as long as it was. */
int decompress(enum compression kind, const void *input, size_t length, size_t limit,
               struct buf *out, struct err *err);

/* The same where the output's size is known: any other size is ERR_CORRUPT. The caller has checked
 * `size` against its own limit. */
int decompress_exact(enum compression kind, const void *input, size_t length, size_t size,
                     struct buf *out, struct err *err);
