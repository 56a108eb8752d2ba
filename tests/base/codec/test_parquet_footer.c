/* Footers and Thrift that no writer would make. test_parquet.py has the real ones. */
#include "base/buf.h"
#include "base/codec/parquet_footer.h"
#include "base/codec/thrift.h"
#include "tests/support/unit.h"

enum { OPTIONAL = 1, REPEATED = 2, FILE_SIZE = 1000 };

static void put_varint(struct buf *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buf_add_char(out, (char)(value | 0x80));
    buf_add_char(out, (char)value);
}

/* In the long form, which states the field's number. */
static void put_field(struct buf *out, unsigned id, enum thrift_type type) {
    buf_add_char(out, (char)type);
    put_varint(out, 2 * id);
}

static void put_number(struct buf *out, unsigned id, enum thrift_type type, uint64_t value) {
    put_field(out, id, type);
    put_varint(out, 2 * value);
}

static void put_list(struct buf *out, unsigned id, uint64_t count) {
    put_field(out, id, THRIFT_LIST);
    buf_add_char(out, (char)(0xf0 | THRIFT_STRUCT));
    put_varint(out, count);
}

static void put_element(struct buf *out, char name, unsigned repetition, unsigned children) {
    put_number(out, children ? 5 : 1, THRIFT_I32, children ? children : PARQUET_INT64);
    put_number(out, 3, THRIFT_I32, repetition);
    put_field(out, 4, THRIFT_BINARY);
    buf_add(out, (char[]){1, name, THRIFT_STOP}, 3);
}

struct shape {
    unsigned depth; /* of groups above the one leaf */
    uint64_t row_groups, data, dictionary, length;
};

static struct buf footer_of(struct shape shape) {
    struct buf out = {0};
    put_list(&out, 2, shape.depth + 2);
    for (unsigned i = 0; i <= shape.depth; i++)
        put_element(&out, 'g', OPTIONAL, 1);
    put_element(&out, 'x', REPEATED, 0);
    put_number(&out, 3, THRIFT_I64, 5);
    put_list(&out, 4, shape.row_groups);
    put_list(&out, 1, 1);
    put_field(&out, 3, THRIFT_STRUCT);
    put_number(&out, 4, THRIFT_I32, 6);
    put_number(&out, 5, THRIFT_I64, 8);
    put_number(&out, 7, THRIFT_I64, shape.length);
    put_number(&out, 9, THRIFT_I64, shape.data);
    put_number(&out, 11, THRIFT_I64, shape.dictionary);
    buf_add(&out, "\0\0", 2);
    put_number(&out, 3, THRIFT_I64, 5);
    buf_add(&out, "\0\0", 2);
    return out;
}

static int parse(struct shape shape, struct parquet_footer *footer, struct err *err) {
    struct buf bytes = footer_of(shape);
    int rc = parquet_footer_parse(footer, bytes.data, bytes.length, FILE_SIZE, err);
    buf_free(&bytes);
    return rc;
}

static void a_leaf_has_its_path_and_levels(void **state) {
    (void)state;
    struct parquet_footer footer;
    struct err err;
    assert_ok(parse((struct shape){2, 1, 4, 0, 10}, &footer, &err), err);
    assert_int_equal(footer.leaf_count, 1);
    assert_string_equal(footer.leaves[0]->path, "g.g.x");
    assert_int_equal(footer.leaves[0]->definition, 3);
    assert_int_equal(footer.leaves[0]->repetition, 1);
    const struct parquet_field *outer = parquet_child(&footer, footer.fields, "g");
    assert_null(parquet_child(&footer, outer, "x"));
    assert_ptr_equal(parquet_child(&footer, parquet_child(&footer, outer, "g"), "x"),
                     footer.leaves[0]);
    parquet_footer_free(&footer);
}

static void a_chunk_starts_at_its_first_page(void **state) {
    (void)state;
    static const uint64_t cases[][3] = {{50, 4, 4}, {50, 0, 50}, {0, 4, 4}, {4, 50, 4}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct parquet_footer footer;
        struct err err;
        assert_ok(parse((struct shape){0, 1, cases[i][0], cases[i][1], 90}, &footer, &err), err);
        assert_int_equal(footer.row_groups[0].chunks[0].offset, cases[i][2]);
        assert_int_equal(footer.row_groups[0].chunks[0].length, 90);
        parquet_footer_free(&footer);
    }
}

static void what_cannot_be_is_refused(void **state) {
    (void)state;
    struct parquet_footer footer;
    struct err err;
    assert_fails(parse((struct shape){0, 1, 4, 0, FILE_SIZE}, &footer, &err), err, ERR_CORRUPT,
                 "does not fit the file");
    assert_fails(parse((struct shape){0, UINT64_C(1) << 40, 4, 0, 1}, &footer, &err), err,
                 ERR_CORRUPT, "does not parse");
    assert_fails(parse((struct shape){PARQUET_MAX_DEPTH, 1, 4, 0, 1}, &footer, &err), err,
                 ERR_UNSUPPORTED, "levels of nesting");
    struct buf bytes = footer_of((struct shape){1, 1, 4, 0, 10});
    for (size_t cut = 0; cut < bytes.length; cut++)
        assert_fails(parquet_footer_parse(&footer, bytes.data, cut, FILE_SIZE, &err), err,
                     ERR_CORRUPT, "damaged Parquet footer");
    buf_free(&bytes);
}

static void unknown_fields_of_every_type_are_skipped(void **state) {
    (void)state;
    static const char BYTES[] = "\x11"                   /* true */
                                "\x13\x07"               /* byte */
                                "\x17\1\2\3\4\5\6\7\x08" /* double */
                                "\x18\x02hi"             /* binary */
                                "\x19\x21\x01\x02"       /* list of two booleans */
                                "\x1b\x01\x58\x02\x01z"  /* map from i32 to binary */
                                "\x1b\x00"               /* empty map */
                                "\x1c\x16\x80\x01\x00"   /* struct with an i64 */
                                "\x15\x53";              /* field 9: -42 */
    struct thrift in = thrift_open(BYTES, sizeof BYTES);
    int32_t found = 0;
    for (struct thrift_field field = {0}; thrift_next(&in, &field);) {
        if (field.id == 9)
            found = thrift_i32(&in, &field);
        else
            thrift_skip(&in, &field);
    }
    assert_int_equal(found, -42);
    assert_false(in.failed);
    assert_ptr_equal(in.at, in.end);
}

static void endless_nesting_fails_before_the_input_ends(void **state) {
    (void)state;
    char bytes[1000];
    memset(bytes, 0x10 | THRIFT_STRUCT, sizeof bytes);
    struct thrift in = thrift_open(bytes, sizeof bytes);
    thrift_skip(&in, &(struct thrift_field){.type = THRIFT_STRUCT});
    assert_true(in.failed);
    assert_false(in.ran_out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leaf_has_its_path_and_levels),
        cmocka_unit_test(a_chunk_starts_at_its_first_page),
        cmocka_unit_test(what_cannot_be_is_refused),
        cmocka_unit_test(unknown_fields_of_every_type_are_skipped),
        cmocka_unit_test(endless_nesting_fails_before_the_input_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
