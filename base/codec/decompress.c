#include "base/codec/decompress.h"

#include <brotli/decode.h>
#include <limits.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdint.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum { FIRST_STEP = 16 << 10, LARGEST_STEP = 16 << 20, ZLIB_CHECKSUM_SIZE = 4 };
enum { LZ4_BEST_RATIO = 255, HADOOP_SIZE_BYTES = 4 };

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

static int expand_brotli(const uint8_t *input, size_t length, struct output *output,
                         struct err *err) {
    BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!decoder)
        return err_set(err, ERR_IO, "no memory to decompress Brotli data");
    BrotliDecoderResult status = BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
    int rc = 0;
    while (rc == 0 && status == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT) {
        size_t room = 0;
        uint8_t *next = make_room(output, &room);
        status = BrotliDecoderDecompressStream(decoder, &length, &input, &room, &next, NULL);
        rc = return_room(output, room, err);
    }
    BrotliDecoderDestroyInstance(decoder);
    if (rc == 0 && (status != BROTLI_DECODER_RESULT_SUCCESS || length > 0))
        return err_set(err, ERR_CORRUPT, "damaged Brotli data");
    return rc;
}

/* A block does not state its size, so it gets the room that the limit and its length allow. */
static int expand_lz4(const char *input, size_t length, struct output *output, struct err *err) {
    if (length > LZ4_MAX_INPUT_SIZE)
        return err_set(err, ERR_UNSUPPORTED, "an LZ4 block is larger than the format allows");
    size_t most = MIN(length * LZ4_BEST_RATIO, LZ4_MAX_INPUT_SIZE);
    int room = (int)MIN(output->limit - produced(output), most) + 1;
    char *bytes = buf_extend(output->buf, (size_t)room);
    int size = LZ4_decompress_safe(input, bytes, (int)length, room);
    if (size < 0 && LZ4_decompress_safe_partial(input, bytes, (int)length, room, room) == room)
        return too_long(output, err);
    if (size < 0)
        return err_set(err, ERR_CORRUPT, "damaged LZ4 data");
    return return_room(output, (size_t)(room - size), err);
}

static bool take_hadoop_size(const char **at, const char *end, size_t *size) {
    if (end - *at < HADOOP_SIZE_BYTES)
        return false;
    *size = 0;
    for (int i = 0; i < HADOOP_SIZE_BYTES; i++)
        *size = *size << 8 | (unsigned char)*(*at)++;
    return true;
}

/* A frame is the size of its output, and then blocks, each behind its own length, until that is
 * reached. */
static int expand_hadoop_frames(const char *at, const char *end, struct output *output,
                                struct err *err) {
    do {
        size_t size = 0, length = 0;
        if (!take_hadoop_size(&at, end, &size))
            return err_set(err, ERR_CORRUPT, "the LZ4 data is cut short");
        if (size > output->limit - produced(output))
            return too_long(output, err);
        struct output frame = {output->buf, output->buf->length, size};
        for (; produced(&frame) < size; at += length)
            if (!take_hadoop_size(&at, end, &length) || length > (size_t)(end - at) ||
                expand_lz4(at, length, &frame, err) < 0)
                return err_set(err, ERR_CORRUPT, "damaged LZ4 data");
        /* Some writers follow an empty frame with an empty block. */
        if (size == 0 && end - at == HADOOP_SIZE_BYTES + 1 && at[HADOOP_SIZE_BYTES] == 0)
            break;
    } while (at < end);
    return 0;
}

/* A raw block starts with a literal, so its first byte is at least 16. As the start of a frame that
 * would announce 256 MiB or more, which no page holds. */
static int expand_lz4_hadoop(const char *input, size_t length, struct output *output,
                             struct err *err) {
    if (length < HADOOP_SIZE_BYTES || (unsigned char)*input >= 16)
        return expand_lz4(input, length, output, err);
    return expand_hadoop_frames(input, input + length, output, err);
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
    case COMPRESSION_BROTLI:
        return expand_brotli(input, length, output, err);
    case COMPRESSION_LZ4:
        return expand_lz4(input, length, output, err);
    case COMPRESSION_LZ4_HADOOP:
        return expand_lz4_hadoop(input, length, output, err);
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
