#include "base/buf.h"
#include "base/codec/avro.h"
#include "base/mem.h"
#include "base/text.h"
#include "tests/support/unit.h"

#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#define SYNC "0123456789abcdef"
/* A literal's bytes and their number. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* Schemas are written with ' for ". */
#define RECORD(fields) "{'type':'record','name':'top','fields':[" fields "]}"
#define COUNT "{'name':'count','field-id':7,'type':'long'}"
#define OTHER(type) "{'name':'other','type':" type "}"

static const struct avro_field wanted[] = {
    {AVRO_TOP, 7, "count", AVRO_NUMBER, true},
    {AVRO_TOP, 8, "inner", AVRO_RECORD, false},
    {1, 9, "path", AVRO_TEXT, false},
};

static void put_long(struct buf *out, int64_t number) {
    uint64_t rest = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
    do {
        buf_add_char(out, (char)((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0)));
        rest >>= 7;
    } while (rest);
}

static void put_bytes(struct buf *out, const void *bytes, size_t length) {
    put_long(out, (int64_t)length);
    buf_add(out, bytes, length);
}

static struct buf header(const char *schema, const char *codec) {
    struct buf out = {0};
    buf_add_text(&out, "Obj\x01");
    put_long(&out, codec ? 2 : 1);
    if (codec) {
        put_bytes(&out, BYTES("avro.codec"));
        put_bytes(&out, codec, strlen(codec));
    }
    put_bytes(&out, BYTES("avro.schema"));
    put_bytes(&out, schema, strlen(schema));
    for (char *c = out.data + out.length - strlen(schema); *c; c++)
        *c = *c == '\'' ? '"' : *c;
    put_long(&out, 0);
    buf_add_text(&out, SYNC);
    return out;
}

static void put_block(struct buf *out, const char *codec, int64_t count, const char *plain,
                      size_t length) {
    size_t size = 2 * length + 128;
    char *packed = xmalloc(size);
    const char *start = packed;
    if (text_equal(codec, "deflate")) {
        assert_int_equal(compress((Bytef *)packed, &size, (const Bytef *)plain, length), Z_OK);
        start += 2;
        size -= 6;
    } else if (text_equal(codec, "zstandard")) {
        size = ZSTD_compress(packed, size, plain, length, 1);
    } else if (text_equal(codec, "snappy")) {
        assert_int_equal(snappy_compress(plain, length, packed, &size), SNAPPY_OK);
        for (int shift = 24; shift >= 0; shift -= 8)
            packed[size++] = (char)(crc32_z(0, (const Bytef *)plain, length) >> shift);
    } else {
        start = plain;
        size = length;
    }
    put_long(out, count);
    put_bytes(out, start, size);
    buf_add_text(out, SYNC);
    free(packed);
}

static int describe(void *out, const struct avro_value *values, struct err *err) {
    (void)err;
    buf_printf(out, "%lld", (long long)values[0].number);
    if (values[2].present)
        buf_printf(out, "=%.*s", (int)values[2].length, values[2].text);
    buf_add_char(out, ';');
    return 0;
}

/* The records, or the error. The reader gets a copy of the exact size, so that ASan sees a slip. */
static void expect(const char *name, const struct buf *file, size_t length, const char *want) {
    char *copy = xmalloc(length);
    memcpy(copy, file->data, length);
    struct buf got = {0};
    struct err err;
    int rc = avro_read(copy, length, wanted, COUNT_OF(wanted), describe, &got, &err);
    bool wants_records = !*want || text_ends_with(want, ";");
    if (wants_records ? rc < 0 || !text_equal(buf_text(&got), want)
                      : rc == 0 || !strstr(err.msg, want))
        fail_msg("%s: got \"%s\", want \"%s\"", name, rc < 0 ? err.msg : buf_text(&got), want);
    buf_free(&got);
    free(copy);
}

static void records_are_decoded_by_their_schema(void **state) {
    (void)state;
    static const struct {
        const char *name, *schema;
        int64_t count;
        const char *block;
        size_t length;
        const char *want;
    } cases[] = {
        {"the ends of a long", RECORD(COUNT), 2,
         BYTES("\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
         "9223372036854775807;-9223372036854775808;"},
        {"no records", RECORD(COUNT), 0, BYTES(""), ""},
        {"the id beats the name",
         RECORD("{'name':'count','type':'int'},{'name':'n','field-id':7,'type':'int'}"), 1,
         BYTES("\x02\x04"), "2;"},
        {"the name, without an id", RECORD("{'name':'count','type':'int'}"), 1, BYTES("\x06"),
         "3;"},
        {"unions with null, at every level",
         "['null'," RECORD("{'name':'i','field-id':8,'type':[{'type':'record','name':'r','fields':["
                           "{'name':'p','field-id':9,'type':['null','string']}]},'null']},"
                           "{'name':'count','type':['null','long']}") "]",
         2, BYTES("\x02\x00\x02\x02x\x02\x02\x02\x02\x02\x04"), "1=x;2;"},
        {"fixed sizes are skipped",
         RECORD(OTHER("'boolean'") "," OTHER("'float'") "," OTHER(
             "{'type':'double','logicalType':'x'}") "," COUNT),
         1, BYTES("bffffdddddddd\x02"), "1;"},
        {"named types are found in their namespace",
         "{'type':'record','name':'a.top','fields':[" OTHER(
             "{'type':'fixed','name':'f','size':2}") "," OTHER("'f'") "," OTHER("'a.f'") "," COUNT
                                                                                         "]}",
         1, BYTES("112233\x02"), "1;"},
        {"runs of an array, one with its size",
         RECORD(OTHER("{'type':'array','items':'string'}") "," COUNT), 1,
         BYTES("\x02\x02x\x03\x08\x02y\x02z\x00\x02"), "1;"},
        {"a map of enums",
         RECORD(OTHER("{'type':'map','values':{'type':'enum','name':'e','symbols':[]}}") "," COUNT),
         1, BYTES("\x02\x02k\x00\x00\x02"), "1;"},

        {"a required field is absent", RECORD(OTHER("'int'")), 0, BYTES(""), "no field count"},
        {"a required field is null", RECORD("{'name':'count','type':['null','int']}"), 1,
         BYTES("\x00"), "has no count"},
        {"an id occurs twice", RECORD(COUNT "," COUNT), 0, BYTES(""), "ambiguous"},
        {"a field has another type", RECORD("{'name':'count','type':['int','string']}"), 0,
         BYTES(""), "wrong type"},
        {"an unknown type", RECORD(OTHER("'decimal'")), 0, BYTES(""), "unknown type"},
        {"no record", "'long'", 0, BYTES(""), "does not hold records"},
        {"no JSON", "{", 0, BYTES(""), "not JSON"},
        {"too few records", RECORD(COUNT), 2, BYTES("\x02"), "cut short"},
        {"too many records", RECORD(COUNT), 1, BYTES("\x02\x02"), "after its last record"},
        {"a negative count", RECORD(COUNT), -1, BYTES(""), "bad count"},
        {"a negative length", RECORD(OTHER("'bytes'") "," COUNT), 1, BYTES("\x01\x02"),
         "cut short"},
        {"a number of 65 bits", RECORD(COUNT), 1, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"),
         "64 bits"},
        {"a branch past the union", RECORD(OTHER("['null']") "," COUNT), 1, BYTES("\x02\x02"),
         "no branch 1"},
        {"endless nulls", RECORD(OTHER("{'type':'array','items':'null'}") "," COUNT), 1,
         BYTES("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00\x02"), "more values than bytes"},
        {"a record inside itself", RECORD(OTHER("'top'") "," COUNT), 1, BYTES("0123456789"),
         "nested more than"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf file = header(cases[i].schema, NULL);
        put_block(&file, NULL, cases[i].count, cases[i].block, cases[i].length);
        expect(cases[i].name, &file, file.length, cases[i].want);
        buf_free(&file);
    }
}

static void each_codec_reads_and_notices_any_cut_inside_a_block(void **state) {
    (void)state;
    static const char *const codecs[] = {"null", "deflate", "snappy", "zstandard"};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct buf file = header(RECORD(COUNT), codecs[i]);
        size_t after_header = file.length;
        put_block(&file, codecs[i], 2, BYTES("\x02\x04"));
        size_t after_first = file.length;
        put_block(&file, codecs[i], 1, BYTES("\x06"));
        expect(codecs[i], &file, file.length, "1;2;3;");
        for (size_t cut = 1; cut < file.length; cut++)
            expect(codecs[i], &file, cut,
                   cut == after_header  ? ""
                   : cut == after_first ? "1;2;"
                                        : "cut short");
        file.data[file.length - 1] ^= 1;
        expect(codecs[i], &file, file.length, "sync marker");
        buf_free(&file);
    }
}

static void a_bad_container_is_refused(void **state) {
    (void)state;
    struct buf file = header(RECORD(COUNT), "snappy");
    put_block(&file, "snappy", 1, BYTES("\x02"));
    file.data[file.length - strlen(SYNC) - 1] ^= 1;
    expect("a checksum", &file, file.length, "wrong checksum");
    file.data[0] = 'o';
    expect("the magic", &file, file.length, "not an Avro file");
    buf_free(&file);
    file = header(RECORD(COUNT), "xz");
    expect("a codec", &file, file.length, "\"xz\" is not supported");
    buf_free(&file);
}

static void limits_are_enforced(void **state) {
    (void)state;
    struct buf schema = {0};
    memset(buf_extend(&schema, AVRO_MAX_DEPTH + 2), '[', AVRO_MAX_DEPTH + 2);
    memset(buf_extend(&schema, AVRO_MAX_DEPTH + 2), ']', AVRO_MAX_DEPTH + 2);
    struct buf file = header(schema.data, NULL);
    expect("depth", &file, file.length, "nested more than");
    buf_free(&file);

    memset(buf_extend(&schema, AVRO_MAX_SCHEMA_BYTES), ' ', AVRO_MAX_SCHEMA_BYTES);
    file = header(schema.data, NULL);
    expect("the schema's size", &file, file.length, "longer than");
    buf_free(&file);
    buf_free(&schema);

    /* Snappy starts with the size of its output: 4 GiB here. */
    file = header(RECORD(COUNT), "snappy");
    put_block(&file, NULL, 1, BYTES("\xff\xff\xff\xff\x0f....."));
    expect("a block's size", &file, file.length, "an Avro block: ");
    buf_free(&file);
}

static void sound_blocks_after_a_damaged_one_are_delivered(void **state) {
    (void)state;
    struct buf file = header(RECORD(COUNT), NULL), got = {0};
    put_block(&file, NULL, 1, BYTES("\x02"));
    put_block(&file, NULL, 2, BYTES("\x04"));
    put_block(&file, NULL, 1, BYTES("\x06\x06"));
    put_block(&file, NULL, 1, BYTES("\x08"));
    struct err err;
    assert_int_equal(
        avro_read(file.data, file.length, wanted, COUNT_OF(wanted), describe, &got, &err), -1);
    assert_string_equal(err.msg, "the Avro data is cut short");
    assert_string_equal(buf_text(&got), "1;2;3;4;");
    buf_free(&got);
    buf_free(&file);
}

static int keep_number(void *out, const struct avro_value *values, struct err *err) {
    (void)err;
    *(int64_t *)out = values[0].number;
    return 0;
}

static int64_t fingerprint_of(const char *schema, const char *record, size_t length) {
    static const struct avro_field field = {AVRO_TOP, 1, "other", AVRO_FINGERPRINT, true};
    struct buf file = header(schema, NULL);
    put_block(&file, NULL, 1, record, length);
    int64_t number = 0;
    struct err err;
    assert_ok(avro_read(file.data, file.length, &field, 1, keep_number, &number, &err), err);
    buf_free(&file);
    return number;
}

static void a_fingerprint_follows_the_value_and_not_its_type(void **state) {
    (void)state;
    static const char plain[] = RECORD(OTHER("'int'") "," COUNT);
    static const char optional[] = RECORD(OTHER("['null','long']"));
    static const char text[] = RECORD(OTHER("'string'"));
    assert_int_equal(fingerprint_of(plain, BYTES("\x06\x08")),
                     fingerprint_of(optional, BYTES("\x02\x06")));
    assert_int_not_equal(fingerprint_of(plain, BYTES("\x06\x08")),
                         fingerprint_of(plain, BYTES("\x08\x08")));
    assert_int_not_equal(fingerprint_of(text, BYTES("\x02x")),
                         fingerprint_of(text, BYTES("\x02y")));
    assert_int_equal(fingerprint_of(optional, BYTES("\x00")), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_are_decoded_by_their_schema),
        cmocka_unit_test(sound_blocks_after_a_damaged_one_are_delivered),
        cmocka_unit_test(a_fingerprint_follows_the_value_and_not_its_type),
        cmocka_unit_test(each_codec_reads_and_notices_any_cut_inside_a_block),
        cmocka_unit_test(a_bad_container_is_refused),
        cmocka_unit_test(limits_are_enforced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
