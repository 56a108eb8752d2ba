#include "base/codec/parquet_footer.h"

#include "base/codec/thrift.h"
#include "base/mem.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_SIZE = 4 };
enum { REQUIRED, OPTIONAL, REPEATED };

/* Field numbers of parquet.thrift. */
enum { FILE_SCHEMA = 2, FILE_ROWS = 3, FILE_ROW_GROUPS = 4 };
enum { ELEMENT_TYPE = 1, ELEMENT_REPETITION = 3, ELEMENT_NAME = 4, ELEMENT_CHILDREN = 5 };
enum { GROUP_COLUMNS = 1, GROUP_ROWS = 3 };
enum { CHUNK_FILE_PATH = 1, CHUNK_METADATA = 3, CHUNK_CRYPTO = 8 };
enum {
    COLUMN_CODEC = 4,
    COLUMN_VALUES = 5,
    COLUMN_LENGTH = 7,
    COLUMN_DATA_OFFSET = 9,
    COLUMN_DICTIONARY_OFFSET = 11,
};

struct parser {
    struct thrift in;
    struct parquet_footer *footer;
    uint64_t file_size;
    size_t declared_fields, path_bytes, chunk_count;
    struct err *err;
};

struct schema_element {
    int32_t type, repetition, children;
    const char *name;
    size_t name_length;
};

static int damaged(struct parser *parser, const char *what) {
    return err_set(parser->err, ERR_CORRUPT, "damaged Parquet footer: %s",
                   parser->in.failed ? "it does not parse" : what);
}

static int past_limit(struct parser *parser, int limit, const char *what) {
    return err_set(parser->err, ERR_UNSUPPORTED, "the Parquet footer has more than %d %s", limit,
                   what);
}

int parquet_footer_length(const void *tail, uint64_t file_size, size_t *length, struct err *err) {
    if (file_size < MAGIC_SIZE + PARQUET_TAIL_SIZE)
        return err_set(err, ERR_CORRUPT, "it is too short for a Parquet file");
    uint32_t stated = 0;
    const char *magic = (const char *)tail + sizeof stated;
    if (memcmp(magic, "PARE", MAGIC_SIZE) == 0)
        return err_set(err, ERR_UNSUPPORTED, "the Parquet file is encrypted");
    if (memcmp(magic, "PAR1", MAGIC_SIZE) != 0)
        return err_set(err, ERR_CORRUPT, "it is cut short, or is not a Parquet file");
    memcpy(&stated, tail, sizeof stated);
    *length = le32toh(stated);
    if (*length == 0 || *length > file_size - MAGIC_SIZE - PARQUET_TAIL_SIZE)
        return err_set(err, ERR_CORRUPT, "the Parquet footer's length does not fit the file");
    if (*length > PARQUET_MAX_FOOTER)
        return err_set(err, ERR_UNSUPPORTED, "the Parquet footer is longer than %d bytes",
                       PARQUET_MAX_FOOTER);
    return 0;
}

static struct schema_element read_element(struct thrift *in) {
    struct schema_element element = {.type = PARQUET_GROUP};
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == ELEMENT_TYPE)
            element.type = thrift_i32(in, &field);
        else if (field.id == ELEMENT_REPETITION)
            element.repetition = thrift_i32(in, &field);
        else if (field.id == ELEMENT_NAME)
            element.name = thrift_binary(in, &field, &element.name_length);
        else if (field.id == ELEMENT_CHILDREN)
            element.children = thrift_i32(in, &field);
        else
            thrift_skip(in, &field);
    }
    return element;
}

/* Gives a field below the root its path and levels. */
static int place_field(struct parser *parser, struct parquet_field *field,
                       const struct schema_element *element) {
    const struct parquet_field *parent = &parser->footer->fields[field->parent];
    if (element->repetition < REQUIRED || element->repetition > REPEATED ||
        memchr(element->name, 0, element->name_length))
        return damaged(parser, "a field has a bad name or repetition");
    size_t prefix = field->parent == 0 ? 0 : strlen(parent->path) + 1;
    parser->path_bytes += prefix + element->name_length;
    if (parser->path_bytes > PARQUET_MAX_PATH_BYTES)
        return past_limit(parser, PARQUET_MAX_PATH_BYTES, "bytes of column names");
    field->path = xasprintf("%s%s%.*s", parent->path, prefix ? "." : "", (int)element->name_length,
                            element->name);
    field->name = field->path + prefix;
    field->definition = parent->definition + (element->repetition != REQUIRED);
    field->repetition = parent->repetition + (element->repetition == REPEATED);
    return 0;
}

/* Reads one field and all that is under it. */
static int read_field(struct parser *parser, uint32_t parent, unsigned depth) {
    struct parquet_footer *footer = parser->footer;
    if (depth > PARQUET_MAX_DEPTH)
        return past_limit(parser, PARQUET_MAX_DEPTH, "levels of nesting");
    struct schema_element element = read_element(&parser->in);
    if (parser->in.failed || footer->field_count == parser->declared_fields || !element.name ||
        element.children < 0 || element.type < PARQUET_GROUP ||
        element.type > PARQUET_FIXED_LEN_BYTE_ARRAY)
        return damaged(parser, "its schema is not a tree of typed fields");

    uint32_t index = (uint32_t)footer->field_count++;
    struct parquet_field *field = &footer->fields[index];
    field->parent = parent;
    field->first_leaf = (uint32_t)footer->leaf_count;
    field->type = depth == 0 || element.children > 0 ? PARQUET_GROUP : element.type;
    if (depth == 0)
        field->name = field->path = xstrdup("");
    else if (place_field(parser, field, &element) < 0)
        return -1;
    if (field->type != PARQUET_GROUP)
        footer->leaves[footer->leaf_count++] = field;
    for (int32_t i = 0; i < element.children; i++)
        if (read_field(parser, index, depth + 1) < 0)
            return -1;
    field->leaf_count = (uint32_t)footer->leaf_count - field->first_leaf;
    return 0;
}

static int read_schema(struct parser *parser, size_t count) {
    struct parquet_footer *footer = parser->footer;
    if (footer->fields || count == 0)
        return damaged(parser, "it does not have exactly one schema");
    if (count > PARQUET_MAX_FIELDS)
        return past_limit(parser, PARQUET_MAX_FIELDS, "fields");
    parser->declared_fields = count;
    footer->fields = xcalloc(count, sizeof *footer->fields);
    footer->leaves = xcalloc(count, sizeof(const struct parquet_field *));
    if (read_field(parser, 0, 0) < 0)
        return -1;
    return footer->field_count == count ? 0 : damaged(parser, "fields lie outside its schema");
}

static int read_column(struct parser *parser, struct parquet_chunk *chunk) {
    struct thrift *in = &parser->in;
    int64_t data = 0, dictionary = 0, length = -1;
    chunk->values = chunk->codec = -1;
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == COLUMN_CODEC)
            chunk->codec = thrift_i32(in, &field);
        else if (field.id == COLUMN_VALUES)
            chunk->values = thrift_i64(in, &field);
        else if (field.id == COLUMN_LENGTH)
            length = thrift_i64(in, &field);
        else if (field.id == COLUMN_DATA_OFFSET)
            data = thrift_i64(in, &field);
        else if (field.id == COLUMN_DICTIONARY_OFFSET)
            dictionary = thrift_i64(in, &field);
        else
            thrift_skip(in, &field);
    }
    /* Writers put 0 for the offset of a page that the chunk does not have. */
    int64_t offset = dictionary > 0 && (dictionary < data || data == 0) ? dictionary : data;
    if (chunk->values < 0 || offset < 0 || length < 0 ||
        (uint64_t)offset + (uint64_t)length > parser->file_size)
        return damaged(parser, "a column chunk does not fit the file");
    chunk->offset = (uint64_t)offset;
    chunk->length = (uint64_t)length;
    return 0;
}

static int read_chunk(struct parser *parser, struct parquet_chunk *chunk) {
    struct thrift *in = &parser->in;
    bool described = false, opaque = false;
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == CHUNK_METADATA && !opaque) {
            thrift_struct(in, &field);
            if (read_column(parser, chunk) < 0)
                return -1;
            described = true;
        } else if (field.id == CHUNK_FILE_PATH) {
            size_t length = 0;
            thrift_binary(in, &field, &length);
            opaque |= length > 0;
        } else {
            opaque |= field.id == CHUNK_CRYPTO;
            thrift_skip(in, &field);
        }
    }
    if (opaque)
        *chunk = (struct parquet_chunk){.opaque = true};
    return opaque || described ? 0 : damaged(parser, "a column chunk is not described");
}

static int read_row_group(struct parser *parser, struct parquet_row_group *group) {
    struct parquet_footer *footer = parser->footer;
    struct thrift *in = &parser->in;
    group->rows = -1;
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        if (field.id == GROUP_COLUMNS) {
            if (group->chunks || thrift_struct_list(in, &field) != footer->leaf_count)
                return damaged(parser, "a row group does not match the schema");
            group->chunks = &footer->chunks[parser->chunk_count];
            for (size_t i = 0; i < footer->leaf_count; i++)
                if (read_chunk(parser, &footer->chunks[parser->chunk_count++]) < 0)
                    return -1;
        } else if (field.id == GROUP_ROWS) {
            group->rows = thrift_i64(in, &field);
        } else {
            thrift_skip(in, &field);
        }
    }
    return group->chunks && group->rows >= 0 ? 0 : damaged(parser, "a row group is incomplete");
}

static int read_row_groups(struct parser *parser, size_t count) {
    struct parquet_footer *footer = parser->footer;
    if (!footer->fields || footer->row_groups)
        return damaged(parser, "its row groups are out of place");
    size_t chunks = count * footer->leaf_count;
    if (chunks > (size_t)(parser->in.end - parser->in.at))
        return damaged(parser, "it is too short for its row groups");
    if (chunks > PARQUET_MAX_CHUNKS || count > PARQUET_MAX_CHUNKS)
        return past_limit(parser, PARQUET_MAX_CHUNKS, "column chunks");
    footer->row_groups = xcalloc(count + 1, sizeof *footer->row_groups);
    footer->chunks = xcalloc(chunks + 1, sizeof *footer->chunks);
    while (footer->row_group_count < count)
        if (read_row_group(parser, &footer->row_groups[footer->row_group_count++]) < 0)
            return -1;
    return 0;
}

static int read_file(struct parser *parser) {
    struct parquet_footer *footer = parser->footer;
    struct thrift *in = &parser->in;
    footer->rows = -1;
    for (struct thrift_field field = {0}; thrift_next(in, &field);) {
        int rc = 0;
        if (field.id == FILE_SCHEMA)
            rc = read_schema(parser, thrift_struct_list(in, &field));
        else if (field.id == FILE_ROWS)
            footer->rows = thrift_i64(in, &field);
        else if (field.id == FILE_ROW_GROUPS)
            rc = read_row_groups(parser, thrift_struct_list(in, &field));
        else
            thrift_skip(in, &field);
        if (rc < 0)
            return -1;
    }
    if (in->failed || !footer->row_groups || footer->rows < 0)
        return damaged(parser, "it is incomplete");
    return 0;
}

int parquet_footer_parse(struct parquet_footer *out, const void *bytes, size_t length,
                         uint64_t file_size, struct err *err) {
    *out = (struct parquet_footer){0};
    struct parser parser = {
        .in = thrift_open(bytes, length), .footer = out, .file_size = file_size, .err = err};
    if (read_file(&parser) == 0)
        return 0;
    parquet_footer_free(out);
    return -1;
}

void parquet_footer_free(struct parquet_footer *footer) {
    for (size_t i = 0; i < footer->field_count; i++)
        free(footer->fields[i].path);
    free(footer->fields);
    free(footer->leaves);
    free(footer->row_groups);
    free(footer->chunks);
    *footer = (struct parquet_footer){0};
}

const struct parquet_field *parquet_child(const struct parquet_footer *footer,
                                          const struct parquet_field *group, const char *name) {
    if (!group)
        return NULL;
    size_t parent = (size_t)(group - footer->fields);
    for (size_t i = parent + 1; i < footer->field_count; i++)
        if (footer->fields[i].parent == parent && strcmp(footer->fields[i].name, name) == 0)
            return &footer->fields[i];
    return NULL;
}
