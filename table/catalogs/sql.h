/* table/catalogs/sql.h: the SQL catalog of the Java library and pyiceberg, over any database. */
#pragma once

#include "table/catalogs/client.h"

/* The caller fills in the statement and its parameters, which are $1, $2 and so on. */
struct sql_query {
    const char *statement;
    const char *const *parameters;
    int parameter_count;

    json_t *rows; /* gets an object for each row, with the columns that are not NULL as strings */
    int64_t changed; /* rows */
    bool silent;     /* no answer came, so a change may have been made */
};

/* A driver's own struct begins with this. */
struct sql_catalog {
    struct catalog base;
    int (*run)(struct sql_catalog *catalog, struct sql_query *query, struct err *err);
    void (*close)(struct sql_catalog *catalog);
};

extern const struct catalog_client sql_client;
