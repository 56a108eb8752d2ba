/* table/catalogs/uri.h: the URIs that name catalogs. One that is turned down may hold a secret, so
 * no message quotes it. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* The secrets of a REST catalog whose URI names none. */
#define TOKEN_VARIABLE "TARN_CATALOG_TOKEN"
#define CREDENTIAL_VARIABLE "TARN_CATALOG_CREDENTIAL"

enum catalog_kind { CATALOG_REST, CATALOG_SQLITE, CATALOG_POSTGRES, CATALOG_GLUE };

struct catalog_uri {
    enum catalog_kind kind;
    /* Without the parameters: a URL, a path, a URI for libpq, or for Glue "". */
    char *target;
    char *label;
    struct strings keys, values; /* decoded; for PostgreSQL, as libpq names them */
};

/* ERR_USAGE, with `out` left empty. */
int catalog_uri_parse(struct catalog_uri *out, const char *text, struct err *err);
/* NULL if it was not given. */
const char *catalog_uri_get(const struct catalog_uri *uri, const char *key);
/* Whether it is a REST catalog that names no secret of its own, and does not sign. */
bool catalog_uri_takes_usual_secret(const struct catalog_uri *uri);
void catalog_uri_free(struct catalog_uri *uri);

/* Gives the same URI in a form that does not depend on the working folder. A relative path starts
 * at `folder`. The caller frees *out. */
int catalog_uri_anchor(const char *text, const char *folder, char **out, struct err *err);
/* Fails if a secret in the usual variables could go to a server that it was not meant for. */
int catalog_uris_check(const struct strings *texts, struct err *err);
