/* cache/plan/layout.h: where a Parquet file's column chunks lie: the part of its footer that the
 * cache keeps. It never changes. */
#pragma once

#include "base/buf.h"
#include "base/codec/parquet_footer.h"
#include "cache/geometry.h"

/* A chunk's number is group * columns + column. */
struct layout {
    uint32_t groups, columns;
    uint64_t schema; /* a hash of the columns' paths */
    struct strings paths;
    struct span *chunks; /* by number; empty where the chunk is not in the file */
    uint32_t *in_order;  /* the numbers of the chunks that are, by offset */
    uint32_t in_order_count;
    size_t footprint;
};

/* NULL if chunks overlap, which no writer's do. */
struct layout *layout_new(const struct parquet_footer *footer);
/* NULL is fine. */
void layout_free(struct layout *layout);

/* The place in `in_order` of the first chunk that ends after `offset`; the count if none does. */
uint32_t layout_seek(const struct layout *layout, uint64_t offset);
/* Whether `name` is the column, or a group that it is nested in. Letter case is ignored. */
bool layout_column_is(const struct layout *layout, uint32_t column, const char *name);
