/* base/codec/avro_schema.h: as much of an Avro schema as decoding needs. Private to the reader. */
#pragma once

#include "base/codec/avro.h"

enum avro_shape {
    SHAPE_FIXED, /* `size` bytes: boolean, float, double, fixed */
    SHAPE_NULL,
    SHAPE_NUMBER, /* int, long, enum */
    SHAPE_BYTES,  /* bytes, string */
    SHAPE_RECORD,
    SHAPE_UNION,
    SHAPE_ARRAY,
    SHAPE_MAP,
};

/* A record's field, a union's branch, or the one item type of an array or map. */
struct avro_member {
    const struct avro_type *type; /* a named type is shared, and may lead back to itself */
    char *name;                   /* of a field */
    int64_t id;                   /* of a field, or -1 */
};

struct avro_type {
    enum avro_shape shape;
    uint64_t size;
    struct avro_member *members;
    size_t member_count;
};

/* Owns all its types. */
struct avro_schema {
    const struct avro_type *top;
    struct avro_type **types;
    size_t type_count;
};

/* `out` is the caller's to free, even after a failure. */
int avro_schema_parse(const char *text, size_t length, struct avro_schema *out, struct err *err);
void avro_schema_free(struct avro_schema *schema);
