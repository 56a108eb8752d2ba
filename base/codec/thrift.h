/* base/codec/thrift.h: a reader of Thrift's compact protocol, over borrowed bytes.
 * Failure sticks: after it every read gives zero and every loop ends, so a caller checks `failed`
 * once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum thrift_type {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_I8,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
};

struct thrift {
    const uint8_t *at, *end;
    bool failed;
    bool ran_out; /* the failure was the end of the input, so more input might mend it */
};

struct thrift_field {
    int id;
    enum thrift_type type;
};

struct thrift thrift_open(const void *bytes, size_t length);
void thrift_fail(struct thrift *in);

/* Steps to a struct's next field; false at its end. Start from a zeroed field, and read or skip
 * each one's value. */
bool thrift_next(struct thrift *in, struct thrift_field *field);
void thrift_skip(struct thrift *in, const struct thrift_field *field);

/* Each fails if the field has another type. */
bool thrift_bool(struct thrift *in, const struct thrift_field *field);
int32_t thrift_i32(struct thrift *in, const struct thrift_field *field);
int64_t thrift_i64(struct thrift *in, const struct thrift_field *field);
/* Points into the input. */
const char *thrift_binary(struct thrift *in, const struct thrift_field *field, size_t *length);
/* Its fields follow. */
void thrift_struct(struct thrift *in, const struct thrift_field *field);
/* How many structs follow: never more than there are bytes left. */
size_t thrift_struct_list(struct thrift *in, const struct thrift_field *field);

/* The protocol's building blocks, which Parquet's encodings use too. */
uint64_t thrift_varint(struct thrift *in);
int64_t thrift_zigzag(struct thrift *in);
/* NULL if fewer bytes are left. */
const uint8_t *thrift_bytes(struct thrift *in, uint64_t length);
