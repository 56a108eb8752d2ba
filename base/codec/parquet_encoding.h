/* base/codec/parquet_encoding.h: decodes the levels and values of one page, one at a time.
 * A decoder borrows the page. Damage sets `in.failed`, after which it gives zeros. */
#pragma once

#include "base/buf.h"
#include "base/codec/parquet.h"
#include "base/codec/thrift.h"

/* The format's own numbers. */
enum parquet_encoding {
    ENCODING_PLAIN = 0,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_DELTA_BINARY_PACKED = 5,
    ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6,
    ENCODING_DELTA_BYTE_ARRAY = 7,
    ENCODING_RLE_DICTIONARY = 8,
    ENCODING_BYTE_STREAM_SPLIT = 9,
};

/* Runs of one value and runs of bit-packed values, mixed: levels and dictionary indexes. */
struct hybrid_decoder {
    struct thrift in;
    unsigned width;
    uint64_t left;         /* in this run */
    uint32_t repeated;     /* its value, unless ... */
    const uint8_t *packed; /* ... it is packed */
    uint64_t bit;
};

struct hybrid_decoder hybrid_open(struct thrift in, unsigned width);
uint32_t hybrid_next(struct hybrid_decoder *decoder);

/* DELTA_BINARY_PACKED. */
struct delta_decoder {
    struct thrift in;
    uint64_t left, value, min_delta;
    bool started;
    uint64_t miniblocks, miniblock_size, miniblocks_left, left_in_miniblock;
    const uint8_t *widths, *packed;
    unsigned width;
    uint64_t bit;
};

/* `{0}` is an empty one. */
struct parquet_dictionary {
    struct buf page;
    uint32_t *offsets; /* of each value in the page */
    size_t count;
};

/* Finds the `count` PLAIN values of `page`. False if they are not there. */
bool dictionary_index(struct parquet_dictionary *dictionary, enum parquet_type type, size_t count);
void dictionary_free(struct parquet_dictionary *dictionary);

/* Starts zeroed, and serves page after page. */
struct value_decoder {
    enum parquet_type type;
    enum parquet_encoding encoding;
    struct thrift in;
    const struct parquet_dictionary *dictionary;
    struct hybrid_decoder indexes;
    struct delta_decoder numbers, prefixes;
    struct buf previous; /* DELTA_BYTE_ARRAY */
    size_t position;     /* BYTE_STREAM_SPLIT */
};

/* False if that encoding of that type is not known. Borrows the dictionary. */
bool values_start(struct value_decoder *decoder, enum parquet_type type, int32_t encoding,
                  struct thrift in, const struct parquet_dictionary *dictionary);
/* Sets `number`, or `text` and `length`, which last until the next call and have no NUL. */
bool values_next(struct value_decoder *decoder, struct parquet_value *value);
/* False if values are certainly left over, which shows that the levels were damaged. */
bool values_used_up(const struct value_decoder *decoder);
void values_free(struct value_decoder *decoder);

/* A little-endian number of up to 8 bytes. */
uint64_t read_little_endian(struct thrift *in, size_t size);
