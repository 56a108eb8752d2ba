#include "base/codec/parquet_column.h"

#include "base/mem.h"

#include <stdlib.h>
#include <zlib.h>

/* A header is usually a few dozen bytes, but can hold statistics. */
enum { USUAL_HEADER = 256, MAX_HEADER = 16 << 20, LEVELS_LENGTH_SIZE = 4 };

/* Numbers of parquet.thrift. */
static const struct {
    int32_t number;
    enum compression compression;
} CODECS[] = {
    {0, COMPRESSION_NONE},   {1, COMPRESSION_SNAPPY},     {2, COMPRESSION_GZIP},
    {4, COMPRESSION_BROTLI}, {5, COMPRESSION_LZ4_HADOOP}, {6, COMPRESSION_ZSTD},
    {7, COMPRESSION_LZ4},
};
enum { PAGE_DATA = 0, PAGE_DICTIONARY = 2, PAGE_DATA_V2 = 3 };
enum {
    HEADER_TYPE = 1,
    HEADER_SIZE = 2,
    HEADER_STORED_SIZE = 3,
    HEADER_CRC = 4,
    HEADER_DATA = 5,
    HEADER_DICTIONARY = 7,
    HEADER_DATA_V2 = 8,
};
enum { V1_VALUES = 1, V1_ENCODING = 2, V1_DEFINITION_ENCODING = 3, V1_REPETITION_ENCODING = 4 };
enum {
    V2_VALUES = 1,
    V2_ENCODING = 4,
    V2_DEFINITION_SIZE = 5,
    V2_REPETITION_SIZE = 6,
    V2_COMPRESSED = 7,
};

struct page_header {
    int32_t type, size, stored_size, values, encoding;
    int32_t definition_encoding, repetition_encoding; /* V1 */
    int32_t definition_size, repetition_size;         /* V2 */
    bool compressed, has_crc;
    uint32_t crc;
};

static int damaged(struct err *err, const char *what) {
    return err_set(err, ERR_CORRUPT, "%s", what);
}

/* A dictionary page's header starts as a V1 data page's does. */
static void parse_v1_header(struct thrift *in, bool data, struct page_header *header) {
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == V1_VALUES)
            header->values = thrift_i32(in, &field);
        else if (field.id == V1_ENCODING)
            header->encoding = thrift_i32(in, &field);
        else if (field.id == V1_DEFINITION_ENCODING && data)
            header->definition_encoding = thrift_i32(in, &field);
        else if (field.id == V1_REPETITION_ENCODING && data)
            header->repetition_encoding = thrift_i32(in, &field);
        else
            thrift_skip(in, &field);
    }
}

static void parse_v2_header(struct thrift *in, struct page_header *header) {
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == V2_VALUES)
            header->values = thrift_i32(in, &field);
        else if (field.id == V2_ENCODING)
            header->encoding = thrift_i32(in, &field);
        else if (field.id == V2_DEFINITION_SIZE)
            header->definition_size = thrift_i32(in, &field);
        else if (field.id == V2_REPETITION_SIZE)
            header->repetition_size = thrift_i32(in, &field);
        else if (field.id == V2_COMPRESSED)
            header->compressed = thrift_bool(in, &field);
        else
            thrift_skip(in, &field);
    }
}

static struct page_header parse_header(struct thrift *in) {
    struct page_header header = {.type = -1,
                                 .size = -1,
                                 .stored_size = -1,
                                 .values = -1,
                                 .encoding = -1,
                                 .compressed = true};
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == HEADER_TYPE) {
            header.type = thrift_i32(in, &field);
        } else if (field.id == HEADER_SIZE) {
            header.size = thrift_i32(in, &field);
        } else if (field.id == HEADER_STORED_SIZE) {
            header.stored_size = thrift_i32(in, &field);
        } else if (field.id == HEADER_CRC) {
            header.crc = (uint32_t)thrift_i32(in, &field);
            header.has_crc = true;
        } else if (field.id == HEADER_DATA || field.id == HEADER_DICTIONARY) {
            thrift_struct(in, &field);
            parse_v1_header(in, field.id == HEADER_DATA, &header);
        } else if (field.id == HEADER_DATA_V2) {
            thrift_struct(in, &field);
            parse_v2_header(in, &header);
        } else {
            thrift_skip(in, &field);
        }
    }
    return header;
}

static const uint8_t *peek(struct parquet_column *column, size_t length, struct err *err) {
    return fetch_bytes(column->fetcher, &column->window, column->offset, length, column->end, err);
}

static int read_header(struct parquet_column *column, struct page_header *header, struct err *err) {
    uint64_t left = column->end - column->offset;
    for (size_t guess = USUAL_HEADER;; guess *= 16) {
        size_t length = guess < left ? guess : left;
        const uint8_t *bytes = peek(column, length, err);
        if (!bytes)
            return -1;
        struct thrift in = thrift_open(bytes, length);
        *header = parse_header(&in);
        if (!in.failed) {
            column->offset += (uint64_t)(in.at - bytes);
            break;
        }
        if (!in.ran_out || length == left || guess >= MAX_HEADER)
            return damaged(err, "a page header does not parse");
    }
    if (header->size < 0 || header->stored_size < 0 ||
        (uint64_t)header->stored_size > column->end - column->offset)
        return damaged(err, "a page does not fit its chunk");
    return 0;
}

/* Buffers are used again, so what counts is the largest page that each has held. */
static int claim_memory(struct parquet_column *column, size_t *claimed,
                        const struct page_header *header, struct err *err) {
    size_t size = (size_t)(header->size > header->stored_size ? header->size : header->stored_size);
    if (size <= *claimed)
        return 0;
    *column->page_memory += size - *claimed;
    *claimed = size;
    if (*column->page_memory > PARQUET_MAX_PAGE_MEMORY)
        return err_set(err, ERR_UNSUPPORTED, "its pages need more than the limit of %d MiB",
                       PARQUET_MAX_PAGE_MEMORY >> 20);
    return 0;
}

/* Replaces `out` with the page's content. The first `plain` bytes are stored as they are. */
static int read_body(struct parquet_column *column, const struct page_header *header, int64_t plain,
                     struct buf *out, struct err *err) {
    if (plain > header->size || plain > header->stored_size)
        return damaged(err, "a page's levels do not fit it");
    size_t stored = (size_t)header->stored_size, size = (size_t)header->size, kept = (size_t)plain;
    const uint8_t *bytes = peek(column, stored, err);
    if (!bytes)
        return -1;
    column->offset += stored;
    if (header->has_crc && crc32_z(0, bytes, stored) != header->crc)
        return damaged(err, "a page fails its checksum");
    buf_truncate(out, 0);
    buf_add(out, bytes, kept);
    bool compressed = header->compressed && stored > kept;
    return decompress_exact(compressed ? column->compression : COMPRESSION_NONE, bytes + kept,
                            stored - kept, size - kept, out, err);
}

static int unknown_encoding(int32_t encoding, struct err *err) {
    return err_set(err, ERR_UNSUPPORTED, "encoding %d is not supported here", encoding);
}

static int read_dictionary(struct parquet_column *column, const struct page_header *header,
                           struct err *err) {
    struct parquet_dictionary *dictionary = &column->dictionary;
    if (header->encoding != ENCODING_PLAIN && header->encoding != ENCODING_PLAIN_DICTIONARY)
        return unknown_encoding(header->encoding, err);
    if (dictionary->count > 0)
        return damaged(err, "a chunk has two dictionaries");
    if (claim_memory(column, &column->dictionary_memory, header, err) < 0 ||
        read_body(column, header, 0, &dictionary->page, err) < 0)
        return -1;
    if (!dictionary_index(dictionary, column->leaf->type, (size_t)header->values))
        return damaged(err, "a dictionary is cut short");
    return 0;
}

static struct hybrid_decoder open_levels(struct thrift *page, uint64_t size, unsigned highest) {
    const uint8_t *bytes = thrift_bytes(page, size);
    unsigned width = 0;
    while (highest >> width)
        width++;
    return hybrid_open(thrift_open(bytes, bytes ? size : 0), width);
}

/* Where every level is 0, none is stored, whatever encoding the header names. */
static int open_v1_levels(struct thrift *page, int32_t encoding, unsigned highest,
                          struct hybrid_decoder *out, struct err *err) {
    if (highest > 0 && encoding != ENCODING_RLE)
        return unknown_encoding(encoding, err);
    *out = open_levels(page, highest ? read_little_endian(page, LEVELS_LENGTH_SIZE) : 0, highest);
    return 0;
}

static int read_data_page(struct parquet_column *column, const struct page_header *header,
                          struct err *err) {
    const struct parquet_field *leaf = column->leaf;
    if (header->values > column->unread || header->repetition_size < 0 ||
        header->definition_size < 0)
        return damaged(err, "a page's counts do not fit its chunk");
    int64_t levels = (int64_t)header->repetition_size + header->definition_size;
    if (claim_memory(column, &column->data_memory, header, err) < 0 ||
        read_body(column, header, levels, &column->page, err) < 0)
        return -1;

    struct thrift page = thrift_open(column->page.data, column->page.length);
    if (header->type == PAGE_DATA_V2) {
        column->repetitions =
            open_levels(&page, (uint64_t)header->repetition_size, leaf->repetition);
        column->definitions =
            open_levels(&page, (uint64_t)header->definition_size, leaf->definition);
    } else if (open_v1_levels(&page, header->repetition_encoding, leaf->repetition,
                              &column->repetitions, err) < 0 ||
               open_v1_levels(&page, header->definition_encoding, leaf->definition,
                              &column->definitions, err) < 0) {
        return -1;
    }
    if (!values_start(&column->decoder, leaf->type, header->encoding, page, &column->dictionary))
        return unknown_encoding(header->encoding, err);
    column->left = header->values;
    column->unread -= header->values;
    return 0;
}

static int check_page_end(const struct parquet_column *column, struct err *err) {
    return values_used_up(&column->decoder) ? 0 : damaged(err, "a page has values left over");
}

/* Moves to the next page that has values. The header decides what a page is, since writers do not
 * always tell the footer of a dictionary. */
static int next_page(struct parquet_column *column, struct err *err) {
    while (column->left == 0) {
        struct page_header header = {0};
        if (column->unread == 0 || column->offset == column->end)
            return damaged(err, "a chunk ends before its row group does");
        if (check_page_end(column, err) < 0 || read_header(column, &header, err) < 0)
            return -1;
        bool data = header.type == PAGE_DATA || header.type == PAGE_DATA_V2;
        if (!data && header.type != PAGE_DICTIONARY)
            return err_set(err, ERR_UNSUPPORTED, "page type %d is not supported", header.type);
        if (header.values < 0)
            return damaged(err, "a page does not count its values");
        if ((data ? read_data_page : read_dictionary)(column, &header, err) < 0)
            return -1;
    }
    return 0;
}

int column_start_chunk(struct parquet_column *column, const struct parquet_chunk *chunk,
                       struct err *err) {
    if (chunk->opaque)
        return err_set(err, ERR_UNSUPPORTED, "it is encrypted, or kept in another file");
    size_t codec = 0;
    while (codec < COUNT_OF(CODECS) && CODECS[codec].number != chunk->codec)
        codec++;
    if (codec == COUNT_OF(CODECS))
        return err_set(err, ERR_UNSUPPORTED,
                       "compression codec %d is not supported, only Snappy, zstd, gzip, Brotli "
                       "and LZ4 are",
                       chunk->codec);
    column->compression = CODECS[codec].compression;
    column->offset = chunk->offset;
    column->end = chunk->offset + chunk->length;
    column->unread = chunk->values;
    column->dictionary.count = 0;
    return 0;
}

static struct parquet_value *add_value(struct parquet_column *column) {
    if (column->cell.count == column->capacity) {
        column->capacity = column->capacity ? 2 * column->capacity : 1;
        column->values = xrealloc(column->values, column->capacity * sizeof *column->values);
        column->cell.values = column->values;
    }
    return &column->values[column->cell.count++];
}

/* Text is copied, because a row can go on in the next page. */
static int read_value(struct parquet_column *column, struct err *err) {
    unsigned highest = column->leaf->definition;
    unsigned definition = highest ? hybrid_next(&column->definitions) : 0;
    if (definition > highest || column->definitions.in.failed)
        return damaged(err, "a page's definition levels are damaged");
    struct parquet_value *value = add_value(column);
    *value = (struct parquet_value){.definition = definition, .present = definition == highest};
    column->left--;
    if (value->present && !values_next(&column->decoder, value))
        return damaged(err, "a page's values are damaged");
    if (column->cell.count > PARQUET_MAX_CELL_VALUES ||
        column->text.length + value->length > PARQUET_MAX_CELL_BYTES)
        return err_set(err, ERR_UNSUPPORTED, "one row holds more than %d values or %d MiB",
                       PARQUET_MAX_CELL_VALUES, PARQUET_MAX_CELL_BYTES >> 20);
    if (value->text) {
        buf_add(&column->text, value->text, value->length);
        buf_add_char(&column->text, '\0');
    }
    return 0;
}

/* A row ends where a repetition level of 0 starts the next, or with the chunk. */
static int read_repeated(struct parquet_column *column, struct err *err) {
    do {
        if (column->row_started) {
            column->row_started = false;
        } else {
            if (next_page(column, err) < 0)
                return -1;
            unsigned repetition = hybrid_next(&column->repetitions);
            if (repetition > column->leaf->repetition || column->repetitions.in.failed ||
                (repetition > 0 && column->cell.count == 0))
                return damaged(err, "a page's repetition levels are damaged");
            column->row_started = repetition == 0 && column->cell.count > 0;
        }
        if (!column->row_started && read_value(column, err) < 0)
            return -1;
    } while (!column->row_started && (column->left > 0 || column->unread > 0));
    return 0;
}

int column_read_row(struct parquet_column *column, struct err *err) {
    column->cell.count = 0;
    if (column->text.length > 0)
        buf_truncate(&column->text, 0);
    if (column->leaf->repetition > 0) {
        if (read_repeated(column, err) < 0)
            return -1;
    } else if (next_page(column, err) < 0 || read_value(column, err) < 0) {
        return -1;
    }
    const char *text = column->text.data;
    for (size_t i = 0; i < column->cell.count; i++) {
        if (column->values[i].text) {
            column->values[i].text = text;
            text += column->values[i].length + 1;
        }
    }
    return 0;
}

int column_end_chunk(struct parquet_column *column, struct err *err) {
    if (column->left > 0 || column->unread > 0)
        return damaged(err, "a chunk goes on after its row group ends");
    return check_page_end(column, err);
}

void column_abandon_chunk(struct parquet_column *column) {
    values_free(&column->decoder);
    column->decoder = (struct value_decoder){0};
    column->left = 0;
    column->row_started = false;
}

void column_free(struct parquet_column *column) {
    free(column->window.bytes);
    dictionary_free(&column->dictionary);
    buf_free(&column->page);
    values_free(&column->decoder);
    free(column->values);
    buf_free(&column->text);
}
