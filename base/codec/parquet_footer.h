/* base/codec/parquet_footer.h: what a Parquet file's footer says about its columns and where they
 * lie. No I/O. A parsed footer borrows nothing and never changes, so threads may share it.
 *
 * A file ends: footer, its length (4 bytes), "PAR1". */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PARQUET_TAIL_SIZE = 8,
    PARQUET_MAX_FOOTER = 128 << 20,
    PARQUET_MAX_FIELDS = 200000,
    PARQUET_MAX_DEPTH = 100,
    PARQUET_MAX_PATH_BYTES = 32 << 20, /* of all fields together */
    PARQUET_MAX_CHUNKS = 2000000,
};

/* The format's own numbers. */
enum parquet_type {
    PARQUET_GROUP = -1,
    PARQUET_BOOLEAN,
    PARQUET_INT32,
    PARQUET_INT64,
    PARQUET_INT96,
    PARQUET_FLOAT,
    PARQUET_DOUBLE,
    PARQUET_BYTE_ARRAY,
    PARQUET_FIXED_LEN_BYTE_ARRAY,
};

/* A group or a leaf of the schema. */
struct parquet_field {
    char *path;       /* "add.deletionVector.offset"; "" for the root */
    const char *name; /* the end of `path`. A name may itself hold a dot. */
    enum parquet_type type;
    uint32_t parent;                 /* an index of `fields`; the root's is its own, 0 */
    uint32_t first_leaf, leaf_count; /* the leaves at or under it */
    uint8_t definition, repetition;  /* the levels at which it is present, and repeats */
};

/* One leaf's pages in one row group, the dictionary included. The range lies inside the file. */
struct parquet_chunk {
    uint64_t offset, length;
    int64_t values; /* nulls included */
    int32_t codec;  /* the format's own number */
    bool opaque;    /* encrypted, or kept in another file; it then has no range */
};

struct parquet_row_group {
    int64_t rows;
    const struct parquet_chunk *chunks; /* one for each leaf */
};

struct parquet_footer {
    int64_t rows;
    struct parquet_field *fields; /* depth first, from the root */
    size_t field_count;
    const struct parquet_field **leaves;
    size_t leaf_count;
    struct parquet_row_group *row_groups;
    size_t row_group_count;
    struct parquet_chunk *chunks; /* all of them, row group by row group */
};

/* From the file's last 8 bytes, the length of the footer before them. ERR_CORRUPT if this is no
 * Parquet file; ERR_UNSUPPORTED if the footer is encrypted or past the limit. */
int parquet_footer_length(const void *tail, uint64_t file_size, size_t *length, struct err *err);

/* Parses the footer, without the last 8 bytes. On failure *out is empty. */
int parquet_footer_parse(struct parquet_footer *out, const void *bytes, size_t length,
                         uint64_t file_size, struct err *err);
/* A zeroed footer is fine. */
void parquet_footer_free(struct parquet_footer *footer);

/* The child of `group` with this name, or NULL. A NULL group gives NULL. */
const struct parquet_field *parquet_child(const struct parquet_footer *footer,
                                          const struct parquet_field *group, const char *name);
