#include "table/iceberg/deletes.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* Two scopes that share a hash only make more files look affected. */
struct deletes_item {
    uint64_t scope;   /* the hash of a partition, or of the bare name of one data file */
    int64_t sequence; /* the highest of the data that it applies to */
    /* Once indexed, this includes the items before it in the same scope. */
    struct spans read_by;
};

static uint64_t scope_of_file(const char *path) {
    return XXH3_64bits(key_name(path), strlen(key_name(path)));
}

void placement_add(struct placement *placement, const struct manifest_entry *data) {
    int64_t sequence = MAX(data->sequence, 0);
    if (placement->how == PLACED_NOWHERE)
        *placement = (struct placement){PLACED_ONCE, data->partition, sequence};
    if (placement->partition != data->partition)
        placement->how = PLACED_VARIOUSLY;
    placement->sequence = MIN(placement->sequence, sequence);
}

void deletes_add(struct deletes *deletes, const struct manifest_entry *entry,
                 const struct spans *read_by) {
    if (read_by->count == 0)
        return;
    struct deletes_item *item = ARRAY_ADD(deletes->items, deletes->count);
    item->scope = *entry->target ? scope_of_file(entry->target) : entry->partition;
    /* An equality delete spares the rows of its own commit. */
    item->sequence = entry->sequence <= 0 ? INT64_MAX : entry->sequence - entry->by_equality;
    spans_merge(&item->read_by, read_by);
}

static int by_scope_and_newest(const void *a, const void *b) {
    const struct deletes_item *left = a, *right = b;
    if (left->scope != right->scope)
        return left->scope < right->scope ? -1 : 1;
    return (left->sequence < right->sequence) - (left->sequence > right->sequence);
}

void deletes_index(struct deletes *deletes) {
    if (deletes->count > 0)
        qsort(deletes->items, deletes->count, sizeof *deletes->items, by_scope_and_newest);
    for (size_t i = 1; i < deletes->count; i++)
        if (deletes->items[i].scope == deletes->items[i - 1].scope)
            spans_merge(&deletes->items[i].read_by, &deletes->items[i - 1].read_by);
}

static void find_in_scope(const struct deletes *deletes, uint64_t scope, int64_t sequence,
                          struct spans *out) {
    struct deletes_item wanted = {.scope = scope, .sequence = sequence};
    size_t low = 0, high = deletes->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_scope_and_newest(&deletes->items[middle], &wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0 && deletes->items[low - 1].scope == scope)
        spans_merge(out, &deletes->items[low - 1].read_by);
}

void deletes_find(const struct deletes *deletes, const char *name,
                  const struct placement *placement, struct spans *out) {
    if (deletes->count == 0)
        return;
    for (size_t i = 0; placement->how == PLACED_VARIOUSLY && i < deletes->count; i++)
        spans_merge(out, &deletes->items[i].read_by);
    find_in_scope(deletes, scope_of_file(name), placement->sequence, out);
    find_in_scope(deletes, placement->partition, placement->sequence, out);
    find_in_scope(deletes, NO_PARTITION, placement->sequence, out);
}

void deletes_free(struct deletes *deletes) {
    for (size_t i = 0; i < deletes->count; i++)
        spans_free(&deletes->items[i].read_by);
    free(deletes->items);
    *deletes = (struct deletes){0};
}
