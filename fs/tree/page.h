/* fs/tree/page.h: one page of a folder's listing, as names. Pure. */
#pragma once

#include "backend/store.h"

#include <limits.h>

/* A symbolic link is listed as a file with this ETag, which no object has. */
#define LINK_ETAG "\n"

struct entry {
    const char *name; /* a folder's ends in '/', so that entries sort as their keys do */
    const char *etag; /* NULL for a folder */
    uint64_t size;
    int64_t mtime_ms;
};

/* All that a folder holds from one name (not included) to another. */
struct page {
    const char *after;   /* "" on the first page */
    const char *last;    /* NULL on the last page */
    const char *token;   /* the store's, for the page that follows */
    size_t bytes;        /* of memory */
    uint64_t digest;     /* equal for pages with equal entries */
    unsigned partitions; /* how many subfolders are named like `column=value` */
    bool has_marker;     /* the folder's own, which keeps it in being when it is empty */
    size_t count;
    struct entry entries[];
};

/* A name of at most NAME_MAX bytes, as a page would list it if it were a folder. */
struct folder_name {
    char text[NAME_MAX + 2];
};

struct folder_name folder_name(const char *name);

/* What a listing answers. */
struct page_range {
    const char *prefix, *after;
    const char *reserved; /* a name that the mount needs for itself, or NULL */
};

/* NULL if the listing goes on but has not got past `after` yet. Adds a sentence to `warnings` for
 * each key that it leaves out. The caller frees the page with free(). */
struct page *page_new(const struct listing *listing, const struct page_range *range,
                      struct strings *warnings);
/* That of a folder which holds only its marker. */
struct page *page_new_empty(void);

/* The index of the first entry that sorts after `name`. */
size_t page_index_after(const struct page *page, const char *name);
const struct entry *page_find(const struct page *page, const char *name);
bool page_covers(const struct page *page, const char *name);
