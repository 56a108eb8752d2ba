#include "base/codec/decompress.h"

#include <limits.h>
#include <snappy-c.h>
#include <stdint.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum { FIRST_STEP = 16 << 10, LARGEST_STEP = 16 << 20, ZLIB_CHECKSUM_SIZE = 4 };

/* The part of a buffer that one call fills. */
struct output {
    struct buf *buf;
    size_t start, limit;
};

static size_t produced(const struct output *output) {
    return output->buf->length - output->start;
}

static int too_long(const struct output *output, struct err *err) {
    return err_set(err, ERR_UNSUPPORTED, "it decompresses to more than the limit of %zu bytes",
                   output->limit);
}

/* Memory follows what the input really gives, not what it claims. The room reaches one byte past
 * the limit, which tells output that ends at the limit from output that goes on. */
static void *make_room(struct output *output, size_t *room) {
    size_t done = produced(output);
    size_t step = done < FIRST_STEP ? FIRST_STEP : done > LARGEST_STEP ? LARGEST_STEP : done;
    size_t left = output->limit - done;
    *room = left < step ? left + 1 : step;
    return buf_extend(output->buf, *room);
}

static int return_room(struct output *output, size_t unused, struct err *err) {
    buf_truncate(output->buf, output->buf->length - unused);
    return produced(output) > output->limit ? too_long(output, err) : 0;
}

static int expand_snappy(const void *input, size_t length, struct output *output, struct err *err) {
    size_t size = 0;
    /* No Snappy element gives more than 64 bytes for 3. */
    if (snappy_uncompressed_length(input, length, &size) != SNAPPY_OK || size / 22 > length)
        return err_set(err, ERR_CORRUPT, "damaged Snappy data");
    if (size > output->limit)
        return too_long(output, err);
    if (snappy_uncompress(input, length, buf_extend(output->buf, size), &size) != SNAPPY_OK)
        return err_set(err, ERR_CORRUPT, "damaged Snappy data");
    return 0;
}

static int expand_zstd(const void *input, size_t length, struct output *output, struct err *err) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return err_set(err, ERR_IO, "no memory to decompress zstd data");
    ZSTD_inBuffer in = {.src = input, .size = length};
    int rc = 0;
    while (rc == 0) {
        ZSTD_outBuffer out = {0};
        out.dst = make_room(output, &out.size);
        size_t status = ZSTD_decompressStream(context, &out, &in);
        rc = return_room(output, out.size - out.pos, err);
        if (ZSTD_isError(status))
            rc = err_set(err, ERR_CORRUPT, "damaged zstd data: %s", ZSTD_getErrorName(status));
        else if (in.pos == in.size && status == 0)
            break;
        else if (in.pos == in.size && out.pos < out.size)
            rc = err_set(err, ERR_CORRUPT, "the zstd data is cut short");
    }
    ZSTD_freeDCtx(context);
    return rc;
}

static int inflate_all(z_stream *stream, bool gzip, struct output *output, struct err *err) {
    const char *name = gzip ? "gzip" : "deflate";
    for (;;) {
        size_t room = 0;
        stream->next_out = make_room(output, &room);
        stream->avail_out = (uInt)room;
        int status = inflate(stream, Z_NO_FLUSH);
        if (return_room(output, stream->avail_out, err) < 0)
            return -1;
        if (status == Z_OK)
            continue;
        if (status != Z_STREAM_END)
            return err_set(err, ERR_CORRUPT, "damaged %s data: %s", name,
                           stream->msg ? stream->msg : "it is cut short");
        if (stream->avail_in <= (gzip ? 0 : ZLIB_CHECKSUM_SIZE))
            return 0;
        if (!gzip || inflateReset(stream) != Z_OK)
            return err_set(err, ERR_CORRUPT, "other bytes follow the %s data", name);
    }
}

static int expand_zlib(bool gzip, const void *input, size_t length, struct output *output,
                       struct err *err) {
    if (length > UINT_MAX)
        return err_set(err, ERR_UNSUPPORTED, "a compressed block is larger than 4 GiB");
    z_stream stream = {.next_in = input, .avail_in = (uInt)length};
    if (inflateInit2(&stream, gzip ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK)
        return err_set(err, ERR_IO, "no memory to inflate data");
    int rc = inflate_all(&stream, gzip, output, err);
    inflateEnd(&stream);
    return rc;
}

static int expand(enum compression kind, const void *input, size_t length, struct output *output,
                  struct err *err) {
    switch (kind) {
    case COMPRESSION_SNAPPY:
        return expand_snappy(input, length, output, err);
    case COMPRESSION_ZSTD:
        return expand_zstd(input, length, output, err);
    case COMPRESSION_GZIP:
    case COMPRESSION_DEFLATE:
        return expand_zlib(kind == COMPRESSION_GZIP, input, length, output, err);
    case COMPRESSION_NONE:
        break;
    }
    if (length > output->limit)
        return too_long(output, err);
    buf_add(output->buf, input, length);
    return 0;
}

int decompress(enum compression kind, const void *input, size_t length, size_t limit,
               struct buf *out, struct err *err) {
    struct output output = {.buf = out, .start = out->length, .limit = limit};
    if (expand(kind, input, length, &output, err) == 0)
        return 0;
    buf_truncate(out, output.start);
    return -1;
}

int decompress_exact(enum compression kind, const void *input, size_t length, size_t size,
                     struct buf *out, struct err *err) {
    size_t start = out->length;
    int rc = decompress(kind, input, length, size, out, err);
    if (rc < 0 && err->code != ERR_UNSUPPORTED)
        return -1;
    if (rc == 0 && out->length - start == size)
        return 0;
    buf_truncate(out, start);
    return err_set(err, ERR_CORRUPT, "it does not decompress to the stated %zu bytes", size);
}
