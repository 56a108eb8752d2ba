#include "base/codec/decompress.h"
#include "base/mem.h"
#include "tests/support/unit.h"

#include <endian.h>
#include <lz4.h>
#include <snappy-c.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

static const enum compression KINDS[] = {COMPRESSION_SNAPPY, COMPRESSION_ZSTD, COMPRESSION_GZIP,
                                         COMPRESSION_DEFLATE, COMPRESSION_LZ4_HADOOP};

static void add_lz4_block(const char *bytes, size_t length, struct buf *out) {
    size_t start = out->length, size = 2 * length + 100;
    int packed = LZ4_compress_default(bytes, buf_extend(out, size), (int)length, (int)size);
    buf_truncate(out, start + (size_t)packed);
}

static void add_size(size_t size, struct buf *out) {
    uint32_t bytes = htobe32((uint32_t)size);
    buf_add(out, &bytes, sizeof bytes);
}

/* One frame, of as many blocks as it takes. */
static void add_hadoop_frame(const char *bytes, size_t length, struct buf *out) {
    enum { BLOCK = 100000 };
    add_size(length, out);
    for (size_t at = 0; at < length; at += BLOCK) {
        struct buf block = {0};
        add_lz4_block(bytes + at, length - at < BLOCK ? length - at : BLOCK, &block);
        add_size(block.length, out);
        buf_add(out, block.data, block.length);
        buf_free(&block);
    }
}

/* Appends to `out`. */
static void pack(enum compression kind, const char *bytes, size_t length, struct buf *out) {
    if (kind == COMPRESSION_LZ4 || kind == COMPRESSION_LZ4_HADOOP) {
        (kind == COMPRESSION_LZ4 ? add_lz4_block : add_hadoop_frame)(bytes, length, out);
        return;
    }
    size_t start = out->length, size = 2 * length + 100;
    char *room = buf_extend(out, size);
    if (kind == COMPRESSION_SNAPPY) {
        assert_int_equal(snappy_compress(bytes, length, room, &size), SNAPPY_OK);
    } else if (kind == COMPRESSION_ZSTD) {
        size = ZSTD_compress(room, size, bytes, length, 1);
    } else {
        z_stream stream = {.next_in = (const Bytef *)bytes,
                           .avail_in = (uInt)length,
                           .next_out = (Bytef *)room,
                           .avail_out = (uInt)size};
        deflateInit2(&stream, 1, Z_DEFLATED, kind == COMPRESSION_GZIP ? 31 : -15, 8, 0);
        assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
        size = stream.total_out;
        deflateEnd(&stream);
    }
    buf_truncate(out, start + size);
}

static void check_round_trip(enum compression kind, const char *text, size_t size) {
    struct buf packed = {0}, out = {0};
    struct err err;
    pack(kind, text, size, &packed);
    buf_add_char(&out, '>');
    assert_ok(decompress(kind, packed.data, packed.length, size, &out, &err), err);
    assert_ok(decompress(kind, packed.data, packed.length, SIZE_MAX, &out, &err), err);
    assert_ok(decompress_exact(kind, packed.data, packed.length, size, &out, &err), err);
    assert_fails(decompress_exact(kind, packed.data, packed.length, size + 1, &out, &err), err,
                 ERR_CORRUPT, "stated");
    if (size > 0) {
        assert_fails(decompress(kind, packed.data, packed.length, size - 1, &out, &err), err,
                     ERR_UNSUPPORTED, "limit");
        assert_fails(decompress_exact(kind, packed.data, packed.length, size - 1, &out, &err), err,
                     ERR_CORRUPT, "stated");
    }
    assert_int_equal(out.length, 1 + 3 * size);
    for (size_t i = 0; i < 3; i++)
        assert_memory_equal(out.data + 1 + i * size, text, size);
    buf_free(&packed);
    buf_free(&out);
}

static void output_may_reach_the_limit_but_not_pass_it(void **state) {
    (void)state;
    static const size_t SIZES[] = {0, 1, 16383, 16384, 16385, 300000};
    static char text[300000];
    struct rng rng = {1};
    /* The zeros that follow compress as well as anything can. */
    rng_fill(&rng, text, 5000);
    for (size_t k = 0; k < COUNT_OF(KINDS); k++) {
        for (size_t s = 0; s < COUNT_OF(SIZES); s++)
            check_round_trip(KINDS[k], text, SIZES[s]);
        check_round_trip(KINDS[k], text + 5000, sizeof text - 5000);
    }
    for (size_t s = 0; s < COUNT_OF(SIZES); s++)
        check_round_trip(COMPRESSION_LZ4, text, SIZES[s]);
    check_round_trip(COMPRESSION_LZ4, text + 5000, sizeof text - 5000);
}

static void cut_or_lengthened_input_is_corrupt(void **state) {
    (void)state;
    static const char TEXT[] = "a lake, a lake, a lake and a tarn";
    for (size_t k = 0; KINDS[k] != COMPRESSION_LZ4_HADOOP; k++) {
        struct buf packed = {0}, out = {0};
        struct err err;
        pack(KINDS[k], TEXT, sizeof TEXT, &packed);
        for (size_t cut = 0; cut < packed.length; cut++)
            assert_fails(decompress(KINDS[k], packed.data, cut, 100, &out, &err), err, ERR_CORRUPT,
                         "data");
        buf_add_text(&packed, "and more");
        assert_fails(decompress(KINDS[k], packed.data, packed.length, 100, &out, &err), err,
                     ERR_CORRUPT, "data");
        assert_int_equal(out.length, 0);
        buf_free(&packed);
        buf_free(&out);
    }
}

static void frames_and_members_are_joined(void **state) {
    (void)state;
    static const enum compression JOINED[] = {COMPRESSION_ZSTD, COMPRESSION_GZIP,
                                              COMPRESSION_LZ4_HADOOP};
    for (size_t k = 0; k < COUNT_OF(JOINED); k++) {
        enum compression kind = JOINED[k];
        struct buf packed = {0}, out = {0};
        struct err err;
        pack(kind, "one ", 4, &packed);
        pack(kind, "two", 3, &packed);
        assert_ok(decompress(kind, packed.data, packed.length, 7, &out, &err), err);
        assert_string_equal(out.data, "one two");
        buf_free(&packed);
        buf_free(&out);
    }
}

static void a_raw_block_may_stand_for_hadoops_frames(void **state) {
    (void)state;
    static const char TEXT[] = "a lake, a lake, a lake and a tarn";
    for (size_t size = 0; size < sizeof TEXT; size++) {
        struct buf packed = {0}, out = {0};
        struct err err;
        add_lz4_block(TEXT, size, &packed);
        assert_ok(
            decompress_exact(COMPRESSION_LZ4_HADOOP, packed.data, packed.length, size, &out, &err),
            err);
        assert_memory_equal(out.data, TEXT, size);
        for (size_t cut = 0; size > 0 && cut < packed.length; cut++)
            assert_int_equal(decompress_exact(COMPRESSION_LZ4, packed.data, cut, size, &out, &err),
                             -1);
        buf_free(&packed);
        buf_free(&out);
    }
}

static void hadoops_frames_may_not_be_cut_or_lengthened(void **state) {
    (void)state;
    static const char TEXT[] = "a lake, a lake, a lake and a tarn";
    struct buf packed = {0}, out = {0};
    struct err err;
    add_hadoop_frame(TEXT, sizeof TEXT, &packed);
    size_t whole = packed.length;
    buf_add_text(&packed, "and more");
    for (size_t length = 0; length <= packed.length; length++)
        assert_int_equal(
            decompress_exact(COMPRESSION_LZ4_HADOOP, packed.data, length, sizeof TEXT, &out, &err),
            length == whole ? 0 : -1);
    assert_string_equal(out.data, TEXT);
    buf_free(&packed);
    buf_free(&out);
}

static void brotli_stops_at_the_limit_and_at_damage(void **state) {
    (void)state;
    enum { SIZE = 300000 }; /* of zeros */
    static const char PACKED[] = "\x5b\xdf\x93\x04\x40\x02\x20\x1e\x0b\x24\x73\x91\x00";
    struct buf out = {0};
    struct err err;
    size_t length = sizeof PACKED - 1;
    assert_fails(decompress(COMPRESSION_BROTLI, PACKED, length, SIZE - 1, &out, &err), err,
                 ERR_UNSUPPORTED, "limit");
    for (size_t other = 0; other <= length + 1; other++)
        if (other != length)
            assert_fails(decompress(COMPRESSION_BROTLI, PACKED, other, SIZE, &out, &err), err,
                         ERR_CORRUPT, "Brotli");
    assert_ok(decompress_exact(COMPRESSION_BROTLI, PACKED, length, SIZE, &out, &err), err);
    assert_int_equal(out.length, SIZE);
    buf_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_may_reach_the_limit_but_not_pass_it),
        cmocka_unit_test(cut_or_lengthened_input_is_corrupt),
        cmocka_unit_test(frames_and_members_are_joined),
        cmocka_unit_test(a_raw_block_may_stand_for_hadoops_frames),
        cmocka_unit_test(hadoops_frames_may_not_be_cut_or_lengthened),
        cmocka_unit_test(brotli_stops_at_the_limit_and_at_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
