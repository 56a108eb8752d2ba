#include "cache/plan/layout.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

static int compare_offsets(const void *left, const void *right, void *context) {
    const struct span *chunks = context;
    uint64_t a = chunks[*(const uint32_t *)left].start;
    uint64_t b = chunks[*(const uint32_t *)right].start;
    return (a > b) - (a < b);
}

static bool chunks_overlap(const struct layout *layout) {
    for (uint32_t i = 1; i < layout->in_order_count; i++)
        if (layout->chunks[layout->in_order[i - 1]].end > layout->chunks[layout->in_order[i]].start)
            return true;
    return false;
}

struct layout *layout_new(const struct parquet_footer *footer) {
    struct layout *layout = xcalloc(1, sizeof *layout);
    layout->groups = (uint32_t)footer->row_group_count;
    layout->columns = (uint32_t)footer->leaf_count;
    uint32_t count = layout->groups * layout->columns;
    layout->chunks = xcalloc(count + 1, sizeof *layout->chunks);
    layout->in_order = xcalloc(count + 1, sizeof *layout->in_order);
    layout->footprint = sizeof *layout + count * (sizeof(struct span) + sizeof(uint32_t));

    for (uint32_t column = 0; column < layout->columns; column++) {
        const char *path = footer->leaves[column]->path;
        strings_add(&layout->paths, path);
        layout->schema = XXH3_64bits_withSeed(path, strlen(path), layout->schema);
        layout->footprint += strlen(path) + 5 * sizeof(char *);
    }
    for (uint32_t number = 0; number < count; number++) {
        const struct parquet_chunk *chunk = &footer->chunks[number];
        if (chunk->opaque || chunk->length == 0)
            continue;
        layout->chunks[number] = (struct span){chunk->offset, chunk->offset + chunk->length};
        layout->in_order[layout->in_order_count++] = number;
    }
    qsort_r(layout->in_order, layout->in_order_count, sizeof *layout->in_order, compare_offsets,
            layout->chunks);
    if (!chunks_overlap(layout))
        return layout;
    layout_free(layout);
    return NULL;
}

void layout_free(struct layout *layout) {
    if (!layout)
        return;
    strings_free(&layout->paths);
    free(layout->chunks);
    free(layout->in_order);
    free(layout);
}

uint32_t layout_seek(const struct layout *layout, uint64_t offset) {
    uint32_t low = 0;
    uint32_t high = layout->in_order_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (layout->chunks[layout->in_order[middle]].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool layout_column_is(const struct layout *layout, uint32_t column, const char *name) {
    const char *path = layout->paths.items[column];
    size_t length = strlen(name);
    return strncasecmp(path, name, length) == 0 && (path[length] == '\0' || path[length] == '.');
}
