/* table/catalogs/catalog.h: the one interface to Iceberg catalogs, which say what tables there are
 * and which metadata file of each is current.
 * Threads: any call may overlap any other, except catalog_close(). Calls wait on the network. */
#pragma once

#include "backend/source.h"

#include <jansson.h>

struct catalog;

/* A table's entry in a catalog. It owns its texts, and borrows the catalog. */
struct catalog_table {
    struct catalog *catalog;
    char *owner;          /* one SQL database can hold several catalogs; else NULL */
    struct strings space; /* the parts of its namespace; a SQL catalog gives them joined */
    char *name;
    char *metadata_location; /* as it was listed; NULL if the listing does not say */
};

struct catalog_tables {
    struct catalog_table *items;
    size_t count;
};

/* A table as its catalog has it at one moment. `{0}` is an empty one. */
struct catalog_state {
    char *metadata_location;
    json_t *metadata;   /* the content of that file, if the catalog sends it; else NULL */
    json_t *definition; /* what else a commit has to hand back, or NULL */
};

/* Only checks the URI and reads the secrets: the first request is made by the first call that needs
 * one. `aws` gives the region and the profile for signed requests. Copies it, and borrows the
 * clock. */
int catalog_open(struct catalog **out, const char *uri, const struct source_options *aws,
                 struct clock *clock, struct err *err);
/* NULL is fine. */
void catalog_close(struct catalog *catalog);
/* Its address, for messages. It holds no secret. */
const char *catalog_label(const struct catalog *catalog);

/* Adds every Iceberg table, and no view. After a failure `out` may hold some of them. */
int catalog_list(struct catalog *catalog, struct catalog_tables *out, struct err *err);
/* One request. ERR_NOT_FOUND only if the catalog says that it has no such table. Replaces `out`. */
int catalog_load(const struct catalog_table *table, struct catalog_state *out, struct err *err);

/* Whether a commit is a list of updates, from which the catalog writes the next metadata file.
 * Otherwise the caller writes that file, and a commit swaps the pointer. */
bool catalog_takes_updates(const struct catalog *catalog);

/* All of it is borrowed. */
struct catalog_commit {
    const struct catalog_state *base; /* from catalog_load() */
    const char *metadata_location;    /* for a swap: the address of the new file */
    json_t *requirements, *updates;   /* otherwise: the two arrays of the REST protocol */
};

enum commit_outcome {
    COMMIT_WON,
    COMMIT_LOST,    /* nothing was committed, and it is worth loading the table and trying again */
    COMMIT_UNKNOWN, /* the reply was lost, or was a 5xx: it may have landed, or may yet */
    COMMIT_REFUSED, /* nothing was committed, and another try would fare no better */
};

/* Sends the commit once. If it is won, `out` is replaced by the new state, which has no
 * `definition`. For any other outcome `err` says why. */
enum commit_outcome catalog_commit(const struct catalog_table *table,
                                   const struct catalog_commit *commit, struct catalog_state *out,
                                   struct err *err);

/* Whether the settings of a catalog, or the properties of a table, show that the catalog has
 * branches of its own; and why that refuses it. */
bool catalog_has_branches(json_t *properties);
extern const char CATALOG_BRANCHES[];

/* "sales.eu.orders". The caller frees it. */
char *catalog_table_name(const struct catalog_table *table);
/* Adds a copy. */
void catalog_tables_add(struct catalog_tables *tables, const struct catalog_table *table);
struct catalog_table catalog_table_copy(const struct catalog_table *table);
void catalog_table_free(struct catalog_table *table);
/* Each leaves it empty. */
void catalog_tables_free(struct catalog_tables *tables);
void catalog_state_free(struct catalog_state *state);
