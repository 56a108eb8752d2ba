/* base/codec/parquet_column.h: one column of a Parquet reader: from pages to cells. */
#pragma once

#include "base/codec/decompress.h"
#include "base/codec/parquet_encoding.h"
#include "base/codec/parquet_fetch.h"

/* Starts zeroed but for the first three members, which it borrows. */
struct parquet_column {
    const struct parquet_field *leaf;
    struct parquet_fetcher *fetcher;
    size_t *page_memory; /* in use by all the reader's columns */

    /* The chunk. */
    enum compression compression;
    uint64_t offset, end; /* its pages that are not read yet */
    int64_t unread;       /* the values in those */
    struct parquet_range window;
    struct parquet_dictionary dictionary;
    size_t dictionary_memory;

    /* The page. */
    struct buf page;
    size_t data_memory;
    int64_t left; /* values */
    struct hybrid_decoder repetitions, definitions;
    struct value_decoder decoder;
    bool row_started; /* the next value's repetition level has been read, and was 0 */

    /* The row. */
    struct parquet_cell cell;
    struct parquet_value *values;
    size_t capacity;
    struct buf text;
};

int column_start_chunk(struct parquet_column *column, const struct parquet_chunk *chunk,
                       struct err *err);
int column_read_row(struct parquet_column *column, struct err *err);
/* Fails if the chunk holds more than the rows that were read. */
int column_end_chunk(struct parquet_column *column, struct err *err);
/* Forgets the current page, so that the next chunk can be started after damage. */
void column_abandon_chunk(struct parquet_column *column);
void column_free(struct parquet_column *column);
