#include "fs/tree/flat.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* A few very deep keys must not turn into thousands of folders. */
enum { MAX_DEPTH = 8 };

struct splitting {
    const struct listing *listing;
    const struct page_range *range;
    struct strings *warnings;
    struct flat flat;
};

/* Adds the folder whose keys start at index `at`, and returns the index after them. */
static size_t split_folder(struct splitting *splitting, const char *prefix, size_t at,
                           unsigned depth) {
    const struct listing *all = splitting->listing;
    size_t length = strlen(prefix);
    struct listing own = {0}; /* it borrows the objects' text */
    while (at < all->count && text_starts_with(all->objects[at].key, prefix)) {
        const char *key = all->objects[at].key;
        const char *slash = strchr(key + length, '/');
        if (depth > MAX_DEPTH) {
            at++;
        } else if (slash) {
            char *inner = xstrndup(key, (size_t)(slash + 1 - key));
            at = split_folder(splitting, inner, at, depth + 1);
            strings_adopt(&own.folders, inner);
        } else {
            *ARRAY_ADD(own.objects, own.count) = all->objects[at++];
        }
    }
    const char *after = splitting->range->after;
    bool has_start = !*after || strcmp(prefix + strlen(splitting->range->prefix), after) > 0;
    if (has_start && (at < all->count || !all->next) && depth <= MAX_DEPTH) {
        struct page_range range = {prefix, "", depth == 0 ? splitting->range->reserved : NULL};
        *ARRAY_ADD(splitting->flat.folders, splitting->flat.count) =
            (struct flat_folder){xstrdup(prefix), page_new(&own, &range, splitting->warnings)};
        splitting->flat.width += depth == 1;
    }
    free(own.objects);
    strings_free(&own.folders);
    return at;
}

struct flat flat_split(const struct listing *listing, const struct page_range *range,
                       struct strings *warnings) {
    struct splitting splitting = {listing, range, warnings, {0}};
    if (listing->seekable && listing->skipped.count == 0) {
        split_folder(&splitting, range->prefix, 0, 0);
        splitting.flat.ended = !listing->next;
    }
    return splitting.flat;
}

void flat_free(struct flat *flat) {
    for (size_t i = 0; i < flat->count; i++) {
        free(flat->folders[i].prefix);
        free(flat->folders[i].page);
    }
    free(flat->folders);
    *flat = (struct flat){0};
}
