/* gc/index/address.h: from the paths in a table's metadata to keys. Pure.
 * A "name" is a key of the store, or ADDRESS_MARK and the address of a file elsewhere. */
#ifndef TARN_GC_INDEX_ADDRESS_H
#define TARN_GC_INDEX_ADDRESS_H

#include "table/format.h"

/* No UTF-8 text has these bytes, so such names sort after every key. */
#define ADDRESS_MARK "\xff\xff"

/* The addresses under which one table knows its store. */
struct address_book {
    char *root;
    struct address_entry {
        char *address; /* canonical, and ends in '/' */
        char *prefix;  /* the keys that it stands for */
    } * entries;       /* the store's own comes first */
    size_t count;
    uint64_t fingerprint; /* of the entries */
};

void address_book_init(struct address_book *book, const char *store_url, const char *source_prefix,
                       const char *root, const struct gc_policy *policy);
void address_book_free(struct address_book *book);

/* As format_resolve(). Sets *absolute, and never clears it, if the name depends on the entries. */
int address_resolve(const struct address_book *book, const char *uri, unsigned flags,
                    struct buf *out, bool *absolute, struct err *err);
/* The name of a canonical address. Replaces the content of `out`. */
void address_place(const struct address_book *book, const char *address, struct buf *out);

/* Whether the path has an empty, "." or ".." component, which readers take in different ways. */
bool address_is_ambiguous(const char *path);
/* Replaces the content of `out` with the key as a file system takes it. False if that leaves the
 * store, or nothing. */
bool address_fold(const char *key, struct buf *out);

#endif
