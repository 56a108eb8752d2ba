#include "base/codec/thrift.h"

enum { MAX_DEPTH = 32, LONG_LIST = 15 };

struct thrift thrift_open(const void *bytes, size_t length) {
    const uint8_t *start = bytes ? bytes : (const uint8_t *)"";
    return (struct thrift){.at = start, .end = start + length};
}

void thrift_fail(struct thrift *in) {
    in->failed = true;
    in->at = in->end;
}

static bool has(struct thrift *in, uint64_t length) {
    if (length <= (uint64_t)(in->end - in->at))
        return true;
    in->ran_out |= !in->failed;
    thrift_fail(in);
    return false;
}

const uint8_t *thrift_bytes(struct thrift *in, uint64_t length) {
    if (!has(in, length))
        return NULL;
    const uint8_t *start = in->at;
    in->at += length;
    return start;
}

static uint8_t read_byte(struct thrift *in) {
    return has(in, 1) ? *in->at++ : 0;
}

uint64_t thrift_varint(struct thrift *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return in->failed ? 0 : value;
    }
    thrift_fail(in);
    return 0;
}

int64_t thrift_zigzag(struct thrift *in) {
    uint64_t value = thrift_varint(in);
    return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

bool thrift_next(struct thrift *in, struct thrift_field *field) {
    uint8_t byte = read_byte(in);
    if (byte == THRIFT_STOP)
        return false;
    int64_t id = byte >> 4 ? field->id + (byte >> 4) : thrift_zigzag(in);
    if (id < INT16_MIN || id > INT16_MAX) {
        thrift_fail(in);
        return false;
    }
    field->id = (int)id;
    field->type = byte & 0x0f;
    return !in->failed;
}

static size_t read_list_header(struct thrift *in, enum thrift_type *element) {
    uint8_t byte = read_byte(in);
    uint64_t count = byte >> 4 == LONG_LIST ? thrift_varint(in) : (uint64_t)(byte >> 4);
    *element = byte & 0x0f;
    return has(in, count) ? count : 0;
}

static void skip_value(struct thrift *in, enum thrift_type type, unsigned depth);

/* A boolean takes a byte in a container, and none as a field. */
static void skip_element(struct thrift *in, enum thrift_type type, unsigned depth) {
    skip_value(in, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_I8 : type, depth);
}

static void skip_container(struct thrift *in, enum thrift_type type, unsigned depth) {
    if (depth > MAX_DEPTH) {
        thrift_fail(in);
    } else if (type == THRIFT_STRUCT) {
        for (struct thrift_field field = {0}; thrift_next(in, &field);)
            skip_value(in, field.type, depth);
    } else if (type == THRIFT_MAP) {
        uint64_t count = thrift_varint(in);
        uint8_t types = count ? read_byte(in) : 0;
        for (; count > 0 && !in->failed; count--) {
            skip_element(in, types >> 4, depth);
            skip_element(in, types & 0x0f, depth);
        }
    } else {
        enum thrift_type element = THRIFT_STOP;
        for (size_t count = read_list_header(in, &element); count > 0 && !in->failed; count--)
            skip_element(in, element, depth);
    }
}

static void skip_value(struct thrift *in, enum thrift_type type, unsigned depth) {
    switch (type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
        break;
    case THRIFT_I8:
        thrift_bytes(in, 1);
        break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        thrift_varint(in);
        break;
    case THRIFT_DOUBLE:
        thrift_bytes(in, 8);
        break;
    case THRIFT_UUID:
        thrift_bytes(in, 16);
        break;
    case THRIFT_BINARY:
        thrift_bytes(in, thrift_varint(in));
        break;
    case THRIFT_LIST:
    case THRIFT_SET:
    case THRIFT_MAP:
    case THRIFT_STRUCT:
        skip_container(in, type, depth + 1);
        break;
    default:
        thrift_fail(in);
    }
}

void thrift_skip(struct thrift *in, const struct thrift_field *field) {
    skip_value(in, field->type, 0);
}

static void expect(struct thrift *in, bool as_expected) {
    if (!as_expected)
        thrift_fail(in);
}

bool thrift_bool(struct thrift *in, const struct thrift_field *field) {
    expect(in, field->type == THRIFT_TRUE || field->type == THRIFT_FALSE);
    return field->type == THRIFT_TRUE;
}

int32_t thrift_i32(struct thrift *in, const struct thrift_field *field) {
    expect(in, field->type == THRIFT_I32);
    int64_t value = thrift_zigzag(in);
    expect(in, value >= INT32_MIN && value <= INT32_MAX);
    return in->failed ? 0 : (int32_t)value;
}

int64_t thrift_i64(struct thrift *in, const struct thrift_field *field) {
    expect(in, field->type == THRIFT_I64);
    return thrift_zigzag(in);
}

const char *thrift_binary(struct thrift *in, const struct thrift_field *field, size_t *length) {
    expect(in, field->type == THRIFT_BINARY);
    uint64_t size = thrift_varint(in);
    const uint8_t *bytes = thrift_bytes(in, size);
    *length = bytes ? size : 0;
    return bytes ? (const char *)bytes : "";
}

void thrift_struct(struct thrift *in, const struct thrift_field *field) {
    expect(in, field->type == THRIFT_STRUCT);
}

size_t thrift_struct_list(struct thrift *in, const struct thrift_field *field) {
    expect(in, field->type == THRIFT_LIST);
    enum thrift_type element = THRIFT_STOP;
    size_t count = read_list_header(in, &element);
    expect(in, count == 0 || element == THRIFT_STRUCT);
    return in->failed ? 0 : count;
}
