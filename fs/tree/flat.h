/* fs/tree/flat.h: splits one page of a flat listing, which has the keys of all levels, into the
 * pages of the folders that it holds whole. Pure. */
#pragma once

#include "fs/tree/page.h"

struct flat_folder {
    char *prefix;
    struct page *page;
};

struct flat {
    struct flat_folder *folders; /* each after those under it */
    size_t count;
    unsigned width; /* how many of them lie directly in the listed folder */
    bool ended;     /* no key follows the page */
};

/* It has no folders unless the store gave every key, in order. `warnings` is as for page_new(). */
struct flat flat_split(const struct listing *listing, const struct page_range *range,
                       struct strings *warnings);
/* With the pages that are still set. */
void flat_free(struct flat *flat);
