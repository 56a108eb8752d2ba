/* gc/discover/roster_entry.h: one table of a catalog, and where it lies. */
#pragma once

#include "gc/model/context.h"
#include "table/catalogs/catalog.h"

/* Each address is canonical, and a folder's ends in '/'. */
struct roster_entry {
    struct catalog_table table;
    char *placed_by;   /* the metadata location from which the rest comes; or NULL */
    char *root;        /* NULL if it is not known, and then ... */
    struct err *fault; /* ... this says why */
    char *metadata_folder;
    char *uuid;             /* or NULL */
    struct strings folders; /* where its settings and its pointer put files */
    bool has_moved_on;      /* the next listing must place it anew */
    bool is_hidden;         /* its metadata is not where a search for tables looks */
    bool has_branches;      /* its catalog has */
    char *twin;             /* the name of a table elsewhere with the same uuid, or NULL */
};

/* Finds out where the table lies, with one request at most. Any thread may call it. */
void roster_entry_place(struct roster_entry *entry, struct gc *gc, const struct address_book *book,
                        enum store_priority priority);
/* Takes over what `old` says of the same table, unless that is out of date. */
void roster_entry_reuse(struct roster_entry *entry, const struct roster_entry *old);
void roster_entry_free(struct roster_entry *entry);
