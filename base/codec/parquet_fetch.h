/* base/codec/parquet_fetch.h: which bytes of a Parquet file the reader asks for, and when.
 * Small chunks are fetched ahead and together, many row groups at a time. A large chunk streams
 * through a window of its own. */
#pragma once

#include "base/codec/parquet.h"

/* Starts zeroed but for `input`. */
struct parquet_fetcher {
    struct parquet_input input;
    struct parquet_range tail;   /* the end of the file, or all of a small one */
    struct parquet_range *ahead; /* in order */
    size_t ahead_count;
    size_t next_group; /* the first row group that `ahead` does not cover */
};

int fetch_footer(struct parquet_fetcher *fetcher, struct parquet_footer *out, struct err *err);

/* Call it at the start of each row group, with the numbers of the chosen leaves. It ends the life
 * of what fetch_bytes() gave before. */
int fetch_row_group(struct parquet_fetcher *fetcher, const struct parquet_footer *footer,
                    size_t group, const uint32_t *leaves, size_t leaf_count, struct err *err);

/* Gives `length` bytes of a chunk that ends at `end`, or NULL. They last until the next call with
 * this window, which starts zeroed and whose `bytes` the caller frees. */
const uint8_t *fetch_bytes(struct parquet_fetcher *fetcher, struct parquet_range *window,
                           uint64_t offset, size_t length, uint64_t end, struct err *err);

void fetcher_free(struct parquet_fetcher *fetcher);
