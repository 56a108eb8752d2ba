/* base/codec/parquet.h: reads chosen columns of a Parquet file, row by row.
 *
 * It reads INT32, INT64 and BYTE_ARRAY columns in every encoding that applies to them, from V1 and
 * V2 pages, uncompressed or under Snappy, zstd, gzip, Brotli or LZ4, and checks page CRCs. Anything
 * else in a chosen column is ERR_UNSUPPORTED. Memory follows the size of a page, not of the file.
 * All bytes come through the caller's `read`. One thread at a time may use a reader. */
#pragma once

#include "base/codec/parquet_footer.h"

enum {
    PARQUET_MAX_PAGE_MEMORY = 256 << 20, /* the current pages and dictionaries of all columns */
    PARQUET_MAX_CELL_BYTES = 16 << 20,
    PARQUET_MAX_CELL_VALUES = 100000,
};

struct parquet_range {
    uint64_t offset;
    size_t length;
    void *bytes;
};

struct parquet_input {
    uint64_t size;
    /* Fills every range, in any order or all at once. They lie inside the file. */
    int (*read)(void *context, const struct parquet_range *ranges, size_t count, struct err *err);
    void *context;
};

struct parquet_value {
    /* A field on the leaf's path is present if this reaches the field's own `definition`. */
    unsigned definition;
    bool present;     /* the leaf itself is */
    int64_t number;   /* of an integer column */
    const char *text; /* of a BYTE_ARRAY column, if present: `length` bytes and a NUL */
    size_t length;
};

/* One column of one row. It has at least one value, and more only in a list or map. An empty or
 * null list is one value that is not present. */
struct parquet_cell {
    const struct parquet_value *values;
    size_t count;
};

struct parquet_reader;

/* Reads the footer. Copies `input`. */
int parquet_open(struct parquet_reader **out, const struct parquet_input *input, struct err *err);
/* NULL is fine. */
void parquet_close(struct parquet_reader *reader);
const struct parquet_footer *parquet_describe(const struct parquet_reader *reader);

/* Chooses a leaf of the footer, before the first row is read. *cell lives as long as the reader,
 * and its values until the next row. */
int parquet_select(struct parquet_reader *reader, const struct parquet_field *leaf,
                   const struct parquet_cell **cell, struct err *err);

/* Fills the chosen cells and returns 1; or returns 0 after the last row, or -1. After -1 the reader
 * may only be closed, or after ERR_CORRUPT be told to skip the row group. */
int parquet_next_row(struct parquet_reader *reader, struct err *err);
/* Gives up the rest of the current row group. */
void parquet_skip_group(struct parquet_reader *reader);
