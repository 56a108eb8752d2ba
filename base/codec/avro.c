#include "base/codec/avro.h"

#include "base/codec/avro_schema.h"
#include "base/codec/decompress.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <zlib.h>

enum { MAGIC_SIZE = 4, SYNC_SIZE = 16, CRC_SIZE = 4, UNWANTED = -2 };

/* Nulls and empty records take no bytes, so a few bytes could ask for endless work. Real data needs
 * fewer than four steps for each byte. */
enum { STEPS_PER_BYTE = 16 };
/* Each may cost a block's worth of decompression that counts towards no limit. */
enum { MAX_DAMAGED_BLOCKS = 8 };

struct input {
    const uint8_t *at, *end;
};

struct reader {
    const struct avro_field *fields;
    size_t field_count;
    struct avro_value *values;
    /* For the top record and then each wanted one: which wanted field each of its members is. */
    int **slots;
    struct avro_schema schema;
    enum compression codec;
    struct input sync;
    struct buf inflated;
    uint64_t total_bytes, steps_left;
    uint64_t *fingerprint; /* of the field that is being decoded, if it wants one */
    bool stopped;          /* by the caller */
    struct err *err;       /* the caller's until that holds a fault, and then `later_fault` */
    struct err later_fault;
};

static size_t input_left(const struct input *in) {
    return (size_t)(in->end - in->at);
}

static bool input_is(const struct input *in, const char *text) {
    return input_left(in) == strlen(text) && memcmp(in->at, text, strlen(text)) == 0;
}

static int cut_short(struct err *err) {
    return err_set(err, ERR_CORRUPT, "the Avro data is cut short");
}

static int take(struct input *in, uint64_t length, struct input *out, struct err *err) {
    *out = (struct input){in->at, in->at};
    if (length > input_left(in))
        return cut_short(err);
    in->at += length;
    out->end = in->at;
    return 0;
}

static int read_long(struct input *in, int64_t *out, struct err *err) {
    uint64_t zigzag = 0;
    *out = 0;
    for (unsigned shift = 0;; shift += 7) {
        if (in->at == in->end)
            return cut_short(err);
        uint8_t byte = *in->at++;
        if (shift == 63 && byte > 1)
            return err_set(err, ERR_CORRUPT, "an Avro number has more than 64 bits");
        zigzag |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    *out = (int64_t)((zigzag >> 1) ^ (0 - (zigzag & 1)));
    return 0;
}

static int read_bytes(struct input *in, struct input *out, struct err *err) {
    int64_t length;
    *out = (struct input){in->at, in->at};
    return read_long(in, &length, err) < 0 ? -1 : take(in, (uint64_t)length, out, err);
}

/* Whether an array or map has another item: 1, 0, or -1 on an error. Items come in counted runs,
 * and `left`, which starts at 0, is what remains of one. */
static int next_item(struct input *in, uint64_t *left, struct err *err) {
    if (*left == 0) {
        int64_t items, byte_size;
        if (read_long(in, &items, err) < 0 || (items < 0 && read_long(in, &byte_size, err) < 0))
            return -1;
        if (items == 0)
            return 0;
        *left = items < 0 ? 0 - (uint64_t)items : (uint64_t)items;
    }
    --*left;
    return 1;
}

static int decode(struct reader *reader, struct input *in, const struct avro_type *type, int slot,
                  unsigned depth);

static int decode_record(struct reader *reader, struct input *in, const struct avro_type *type,
                         int slot, unsigned depth) {
    const int *slots = slot == UNWANTED ? NULL : reader->slots[slot + 1];
    for (size_t i = 0; i < type->member_count; i++)
        if (decode(reader, in, type->members[i].type, slots ? slots[i] : UNWANTED, depth + 1) < 0)
            return -1;
    return 0;
}

static int decode_union(struct reader *reader, struct input *in, const struct avro_type *type,
                        int slot, unsigned depth) {
    int64_t branch;
    if (read_long(in, &branch, reader->err) < 0)
        return -1;
    if ((uint64_t)branch >= type->member_count)
        return err_set(reader->err, ERR_CORRUPT, "an Avro union has no branch %lld",
                       (long long)branch);
    return decode(reader, in, type->members[branch].type, slot, depth + 1);
}

static int skip_items(struct reader *reader, struct input *in, const struct avro_type *type,
                      unsigned depth) {
    int more;
    for (uint64_t left = 0; (more = next_item(in, &left, reader->err)) > 0;) {
        struct input key;
        if ((type->shape == SHAPE_MAP && read_bytes(in, &key, reader->err) < 0) ||
            decode(reader, in, type->members[0].type, UNWANTED, depth + 1) < 0)
            return -1;
    }
    return more;
}

static int decode_fingerprint(struct reader *reader, struct input *in, const struct avro_type *type,
                              int slot, unsigned depth) {
    uint64_t fingerprint = 0;
    reader->fingerprint = &fingerprint;
    int rc = decode(reader, in, type, UNWANTED, depth);
    reader->fingerprint = NULL;
    reader->values[slot] = (struct avro_value){.present = true, .number = (int64_t)fingerprint};
    return rc;
}

static void add_to_fingerprint(struct reader *reader, const void *bytes, size_t length) {
    if (reader->fingerprint)
        *reader->fingerprint = XXH3_64bits_withSeed(bytes, length, *reader->fingerprint);
}

/* Passes over one value, and keeps it if `slot` is a wanted field. */
static int decode(struct reader *reader, struct input *in, const struct avro_type *type, int slot,
                  unsigned depth) {
    if (slot >= 0 && reader->fields[slot].want == AVRO_FINGERPRINT)
        return decode_fingerprint(reader, in, type, slot, depth);
    if (depth > AVRO_MAX_DEPTH)
        return err_set(reader->err, ERR_UNSUPPORTED, "Avro data is nested more than %d deep",
                       AVRO_MAX_DEPTH);
    if (reader->steps_left-- == 0)
        return err_set(reader->err, ERR_UNSUPPORTED,
                       "an Avro block has far more values than bytes");
    struct input bytes = {in->at, in->at};
    int64_t number = 0;
    int rc = 0;
    switch (type->shape) {
    case SHAPE_NULL:
        return 0;
    case SHAPE_UNION:
        return decode_union(reader, in, type, slot, depth);
    case SHAPE_ARRAY:
    case SHAPE_MAP:
        return skip_items(reader, in, type, depth);
    case SHAPE_FIXED:
        return take(in, type->size, &bytes, reader->err);
    case SHAPE_NUMBER:
        rc = read_long(in, &number, reader->err);
        add_to_fingerprint(reader, &number, sizeof number);
        break;
    case SHAPE_BYTES:
        rc = read_bytes(in, &bytes, reader->err);
        add_to_fingerprint(reader, bytes.at, input_left(&bytes));
        break;
    case SHAPE_RECORD:
        rc = decode_record(reader, in, type, slot, depth);
        break;
    }
    if (slot >= 0)
        reader->values[slot] =
            (struct avro_value){true, number, (const char *)bytes.at, input_left(&bytes)};
    return rc;
}

/* The type without a union with null around it. A union of several real types stays a union. */
static const struct avro_type *without_null(const struct avro_type *type) {
    if (type->shape != SHAPE_UNION)
        return type;
    const struct avro_type *only = NULL;
    for (size_t i = 0; i < type->member_count; i++) {
        if (type->members[i].type->shape == SHAPE_NULL)
            continue;
        if (only)
            return type;
        only = type->members[i].type;
    }
    return only ? only : type;
}

/* How many members match the field; *index is the last of them. */
static size_t match_members(const struct avro_type *record, const struct avro_field *field,
                            bool by_id, size_t *index) {
    size_t matches = 0;
    for (size_t i = 0; i < record->member_count; i++) {
        const struct avro_member *member = &record->members[i];
        if (by_id ? member->id == field->id : strcmp(member->name, field->name) == 0) {
            *index = i;
            matches++;
        }
    }
    return matches;
}

/* Finds the wanted fields whose parent is `parent` in its record type. */
static int bind_fields(struct reader *reader, int parent, const struct avro_type *record) {
    static const enum avro_shape shapes[] = {
        [AVRO_NUMBER] = SHAPE_NUMBER, [AVRO_TEXT] = SHAPE_BYTES, [AVRO_RECORD] = SHAPE_RECORD};
    int *slots = xcalloc(record->member_count + 1, sizeof *slots);
    reader->slots[parent + 1] = slots;
    for (size_t i = 0; i < record->member_count; i++)
        slots[i] = UNWANTED;

    for (int slot = parent + 1; slot < (int)reader->field_count; slot++) {
        const struct avro_field *field = &reader->fields[slot];
        if (field->parent != parent)
            continue;
        size_t index = 0;
        size_t matches = match_members(record, field, true, &index);
        if (matches == 0)
            matches = match_members(record, field, false, &index);
        if (matches == 0 && !field->required)
            continue;
        if (matches != 1 || slots[index] != UNWANTED)
            return err_set(reader->err, ERR_CORRUPT, "the Avro schema has %s field %s (id %d)",
                           matches == 0 ? "no" : "an ambiguous", field->name, field->id);
        const struct avro_type *type = without_null(record->members[index].type);
        if (field->want != AVRO_FINGERPRINT && type->shape != shapes[field->want])
            return err_set(reader->err, ERR_CORRUPT, "the Avro field %s has the wrong type",
                           field->name);
        slots[index] = slot;
        if (field->want == AVRO_RECORD && bind_fields(reader, slot, type) < 0)
            return -1;
    }
    return 0;
}

static int choose_codec(struct reader *reader, const struct input *name) {
    static const struct {
        const char *name;
        enum compression codec;
    } codecs[] = {{"null", COMPRESSION_NONE},
                  {"deflate", COMPRESSION_DEFLATE},
                  {"snappy", COMPRESSION_SNAPPY},
                  {"zstandard", COMPRESSION_ZSTD}};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        if (input_is(name, codecs[i].name)) {
            reader->codec = codecs[i].codec;
            return 0;
        }
    }
    int shown = input_left(name) < 32 ? (int)input_left(name) : 32;
    return err_set(reader->err, ERR_UNSUPPORTED, "the Avro codec \"%.*s\" is not supported", shown,
                   (const char *)name->at);
}

static int read_properties(struct reader *reader, struct input *in, struct input *schema) {
    int more;
    for (uint64_t left = 0; (more = next_item(in, &left, reader->err)) > 0;) {
        struct input key, value;
        if (read_bytes(in, &key, reader->err) < 0 || read_bytes(in, &value, reader->err) < 0)
            return -1;
        if (input_is(&key, "avro.schema"))
            *schema = value;
        if (input_is(&key, "avro.codec") && choose_codec(reader, &value) < 0)
            return -1;
    }
    return more;
}

static int read_header(struct reader *reader, struct input *in) {
    struct input magic, schema = {in->at, in->at};
    if (take(in, MAGIC_SIZE, &magic, reader->err) < 0)
        return -1;
    if (input_is(&magic, "AGS1"))
        return err_set(reader->err, ERR_UNSUPPORTED, "the file is encrypted");
    if (!input_is(&magic, "Obj\x01"))
        return err_set(reader->err, ERR_CORRUPT, "not an Avro file");
    if (read_properties(reader, in, &schema) < 0 ||
        take(in, SYNC_SIZE, &reader->sync, reader->err) < 0 ||
        avro_schema_parse((const char *)schema.at, input_left(&schema), &reader->schema,
                          reader->err) < 0)
        return -1;
    const struct avro_type *top = without_null(reader->schema.top);
    if (top->shape != SHAPE_RECORD)
        return err_set(reader->err, ERR_CORRUPT, "the Avro file does not hold records");
    return bind_fields(reader, AVRO_TOP, top);
}

/* Makes `block` its plain bytes. */
static int inflate_block(struct reader *reader, struct input *block) {
    if (reader->codec == COMPRESSION_NONE)
        return 0;
    size_t trailer = reader->codec == COMPRESSION_SNAPPY ? CRC_SIZE : 0;
    if (input_left(block) < trailer)
        return cut_short(reader->err);
    buf_truncate(&reader->inflated, 0);
    if (decompress(reader->codec, block->at, input_left(block) - trailer, AVRO_MAX_BLOCK_BYTES,
                   &reader->inflated, reader->err) < 0)
        return err_prefix(reader->err, "an Avro block");
    const uint8_t *plain = (const uint8_t *)buf_text(&reader->inflated);
    uint32_t stored = 0;
    for (const uint8_t *byte = block->end - trailer; byte < block->end; byte++)
        stored = stored << 8 | *byte;
    if (trailer && stored != crc32_z(0, plain, reader->inflated.length))
        return err_set(reader->err, ERR_CORRUPT, "an Avro block has the wrong checksum");
    *block = (struct input){plain, plain + reader->inflated.length};
    return 0;
}

static int read_record(struct reader *reader, struct input *block) {
    memset(reader->values, 0, reader->field_count * sizeof *reader->values);
    if (decode(reader, block, reader->schema.top, AVRO_TOP, 0) < 0)
        return -1;
    for (size_t i = 0; i < reader->field_count; i++)
        if (reader->fields[i].required && !reader->values[i].present)
            return err_set(reader->err, ERR_CORRUPT, "an Avro record has no %s",
                           reader->fields[i].name);
    return 0;
}

static int read_block(struct reader *reader, struct input *in, avro_record_fn each, void *context) {
    struct err *err = reader->err;
    int64_t count;
    struct input block, sync;
    if (read_long(in, &count, err) < 0 || read_bytes(in, &block, err) < 0 ||
        take(in, SYNC_SIZE, &sync, err) < 0)
        return -1;
    if (count < 0 || memcmp(sync.at, reader->sync.at, SYNC_SIZE) != 0)
        return err_set(err, ERR_CORRUPT, "an Avro block has a bad count or sync marker");
    if (inflate_block(reader, &block) < 0)
        return -1;
    reader->total_bytes += input_left(&block);
    if (reader->total_bytes > AVRO_MAX_TOTAL_BYTES)
        return err_set(err, ERR_UNSUPPORTED, "the Avro file holds more than %s",
                       format_size(AVRO_MAX_TOTAL_BYTES).text);
    reader->steps_left = STEPS_PER_BYTE * ((uint64_t)input_left(&block) + 1);
    for (; count > 0; count--) {
        if (read_record(reader, &block) < 0)
            return -1;
        reader->stopped = each(context, reader->values, err) < 0;
        if (reader->stopped)
            return -1;
    }
    if (input_left(&block) > 0)
        return err_set(err, ERR_CORRUPT, "an Avro block has bytes after its last record");
    return 0;
}

/* After a damaged block, goes on from the next sync marker. */
static int read_blocks(struct reader *reader, struct input *in, avro_record_fn each,
                       void *context) {
    unsigned faults = 0;
    while (input_left(in) > 0 && faults < MAX_DAMAGED_BLOCKS) {
        const uint8_t *start = in->at;
        if (read_block(reader, in, each, context) == 0)
            continue;
        const uint8_t *sync = memmem(start, (size_t)(in->end - start), reader->sync.at, SYNC_SIZE);
        if (reader->stopped || reader->err->code != ERR_CORRUPT || !sync)
            return -1;
        in->at = sync + SYNC_SIZE;
        reader->err = &reader->later_fault;
        faults++;
    }
    return faults > 0 ? -1 : 0;
}

int avro_read(const void *bytes, size_t length, const struct avro_field *fields, size_t count,
              avro_record_fn each, void *context, struct err *err) {
    if (length == 0)
        return err_set(err, ERR_CORRUPT, "the Avro file is empty");
    struct input in = {bytes, (const uint8_t *)bytes + length};
    struct reader reader = {
        .fields = fields,
        .field_count = count,
        .values = xcalloc(count + 1, sizeof *reader.values),
        .slots = xcalloc(count + 1, sizeof *reader.slots),
        .err = err,
    };
    int rc = read_header(&reader, &in) < 0 ? -1 : read_blocks(&reader, &in, each, context);
    for (size_t i = 0; i <= count; i++)
        free(reader.slots[i]);
    free(reader.slots);
    free(reader.values);
    buf_free(&reader.inflated);
    avro_schema_free(&reader.schema);
    return rc;
}
