/* A Parquet file: its footer, and the rows of every column that can be read. */
#include "base/mem.h"
#include "tests/support/memory_parquet.h"

#include <stdlib.h>

enum { MAX_ROWS = 2000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_cell(const struct parquet_cell *cell) {
    if (cell->count == 0)
        abort();
    for (size_t i = 0; i < cell->count; i++)
        if (cell->values[i].text && cell->values[i].text[cell->values[i].length] != '\0')
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct parquet_input input = memory_parquet(data, size);
    struct parquet_reader *reader = NULL;
    struct err err;
    if (parquet_open(&reader, &input, &err) < 0)
        return 0;
    const struct parquet_footer *footer = parquet_describe(reader);
    const struct parquet_cell *cells[16];
    size_t count = 0;
    for (size_t i = 0; i < footer->leaf_count && count < COUNT_OF(cells); i++)
        count += parquet_select(reader, footer->leaves[i], &cells[count], &err) == 0;
    for (int row = 0; row < MAX_ROWS && parquet_next_row(reader, &err) > 0; row++)
        for (size_t i = 0; i < count; i++)
            check_cell(cells[i]);
    parquet_close(reader);
    return 0;
}
