/* base/codec/avro.h: picks a few numbers and strings out of each record of an Avro container file.
 * It decodes by the file's own schema, with the null, deflate, snappy and zstandard codecs. It does
 * no I/O, and any thread may call it.
 *
 * A container has no footer, so one that was cut between two blocks reads as a shorter one. The
 * caller must check the length or the count from outside. */
#pragma once

#include "base/err.h"
#include "base/units.h"

#include <stdbool.h>
#include <stddef.h>

/* Past any of these, a file is ERR_UNSUPPORTED. */
#define AVRO_MAX_SCHEMA_BYTES (1 * MIB)
#define AVRO_MAX_BLOCK_BYTES (128 * MIB) /* one block, decompressed */
#define AVRO_MAX_TOTAL_BYTES (1 * GIB)   /* all blocks, decompressed */
enum { AVRO_MAX_DEPTH = 32 };

enum avro_want {
    AVRO_NUMBER,
    AVRO_TEXT,
    AVRO_RECORD,
    /* Any type. Its number is a hash of the integers and strings in it, or 0 if it has none; so
     * equal values give one number, even where a type was widened or made optional. */
    AVRO_FINGERPRINT,
};
enum { AVRO_TOP = -1 };

/* A field that the caller wants. Its type may be in a union with null. */
struct avro_field {
    int parent;       /* the index of an earlier AVRO_RECORD field, or AVRO_TOP */
    int id;           /* its "field-id" in the schema */
    const char *name; /* counts only if no field of the record has the id */
    enum avro_want want;
    bool required; /* a file or record without it is ERR_CORRUPT */
};

struct avro_value {
    bool present;
    int64_t number;
    const char *text; /* not terminated, and valid during the call only */
    size_t length;
};

/* Gets one value for each wanted field. -1 ends the reading. */
typedef int (*avro_record_fn)(void *context, const struct avro_value *values, struct err *err);

/* Fails with the first fault. The records before it are delivered, and so are those of the sound
 * blocks after a damaged one. */
int avro_read(const void *bytes, size_t length, const struct avro_field *fields, size_t count,
              avro_record_fn each, void *context, struct err *err);
