#include "base/codec/parquet.h"

#include "base/codec/parquet_column.h"
#include "base/mem.h"

#include <stdlib.h>

struct parquet_reader {
    struct parquet_fetcher fetcher;
    struct parquet_footer footer;
    struct parquet_column **columns;
    uint32_t *leaves; /* the leaf number of each column */
    size_t column_count, page_memory;
    size_t next_group;
    int64_t rows_left; /* in the current row group */
};

static bool rows_add_up(const struct parquet_footer *footer) {
    int64_t left = footer->rows;
    for (size_t i = 0; i < footer->row_group_count && left >= 0; i++)
        left -= footer->row_groups[i].rows;
    return left == 0;
}

int parquet_open(struct parquet_reader **out, const struct parquet_input *input, struct err *err) {
    struct parquet_reader *reader = xcalloc(1, sizeof *reader);
    reader->fetcher.input = *input;
    int rc = fetch_footer(&reader->fetcher, &reader->footer, err);
    if (rc == 0 && !rows_add_up(&reader->footer))
        rc = err_set(err, ERR_CORRUPT, "damaged Parquet footer: its row groups do not add up");
    if (rc < 0)
        parquet_close(reader);
    else
        *out = reader;
    return rc;
}

void parquet_close(struct parquet_reader *reader) {
    if (!reader)
        return;
    for (size_t i = 0; i < reader->column_count; i++) {
        column_free(reader->columns[i]);
        free(reader->columns[i]);
    }
    free(reader->columns);
    free(reader->leaves);
    parquet_footer_free(&reader->footer);
    fetcher_free(&reader->fetcher);
    free(reader);
}

const struct parquet_footer *parquet_describe(const struct parquet_reader *reader) {
    return &reader->footer;
}

int parquet_select(struct parquet_reader *reader, const struct parquet_field *leaf,
                   const struct parquet_cell **cell, struct err *err) {
    if (leaf->type != PARQUET_INT32 && leaf->type != PARQUET_INT64 &&
        leaf->type != PARQUET_BYTE_ARRAY)
        return err_set(err, ERR_UNSUPPORTED, "column %s holds neither integers nor text",
                       leaf->path);
    struct parquet_column *column = xcalloc(1, sizeof *column);
    column->leaf = leaf;
    column->fetcher = &reader->fetcher;
    column->page_memory = &reader->page_memory;
    size_t index = reader->column_count++;
    reader->columns = array_grow(reader->columns, index, sizeof(struct parquet_column *));
    reader->leaves = array_grow(reader->leaves, index, sizeof *reader->leaves);
    reader->columns[index] = column;
    reader->leaves[index] = leaf->first_leaf;
    *cell = &column->cell;
    return 0;
}

static int column_failed(const struct parquet_column *column, struct err *err) {
    return err_prefix(err, "column %s", column->leaf->path);
}

static int start_row_group(struct parquet_reader *reader, size_t index, struct err *err) {
    const struct parquet_row_group *group = &reader->footer.row_groups[index];
    reader->rows_left = group->rows;
    for (size_t i = 0; i < reader->column_count; i++) {
        struct parquet_column *column = reader->columns[i];
        if (column_start_chunk(column, &group->chunks[reader->leaves[i]], err) < 0 ||
            (group->rows == 0 && column_end_chunk(column, err) < 0))
            return column_failed(column, err);
    }
    return fetch_row_group(&reader->fetcher, &reader->footer, index, reader->leaves,
                           reader->column_count, err);
}

int parquet_next_row(struct parquet_reader *reader, struct err *err) {
    while (reader->rows_left == 0) {
        if (reader->next_group == reader->footer.row_group_count)
            return 0;
        if (start_row_group(reader, reader->next_group++, err) < 0)
            return -1;
    }
    reader->rows_left--;
    for (size_t i = 0; i < reader->column_count; i++) {
        struct parquet_column *column = reader->columns[i];
        if (column_read_row(column, err) < 0 ||
            (reader->rows_left == 0 && column_end_chunk(column, err) < 0))
            return column_failed(column, err);
    }
    return 1;
}

void parquet_skip_group(struct parquet_reader *reader) {
    reader->rows_left = 0;
    for (size_t i = 0; i < reader->column_count; i++)
        column_abandon_chunk(reader->columns[i]);
}
