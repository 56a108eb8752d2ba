/* table/catalogs/open.c: from a URI to a client. It is the only file that names every kind, so a
 * format's reader links without their libraries. */
#include "base/mem.h"
#include "table/catalogs/client.h"

#include <sys/param.h>

#define LONGEST_PATIENCE_MS (30 * SECOND_MS)

static int open_client(struct catalog **out, const struct catalog_setup *setup, struct err *err) {
    switch (setup->uri->kind) {
    case CATALOG_REST:
        return rest_open(out, setup, err);
    case CATALOG_GLUE:
        return glue_open(out, setup, err);
    case CATALOG_SQLITE:
        sqlite_open(out, setup);
        return 0;
    default:
        postgres_open(out, setup);
        return 0;
    }
}

int catalog_open(struct catalog **out, const char *uri, const struct source_options *aws,
                 struct clock *clock, struct err *err) {
    struct catalog_uri parsed;
    *out = NULL;
    if (catalog_uri_parse(&parsed, uri, err) < 0)
        return -1;
    int64_t patience_ms = aws->io_timeout_ms > 0 ? aws->io_timeout_ms : LONGEST_PATIENCE_MS;
    struct catalog_setup setup = {&parsed, aws, clock, MIN(patience_ms, LONGEST_PATIENCE_MS)};
    struct catalog *catalog;
    int rc = open_client(&catalog, &setup, err);
    catalog->label = xstrdup(parsed.label);
    catalog->clock = clock;
    lock_init(&catalog->lock, LOCK_CATALOG);
    catalog_uri_free(&parsed);
    if (rc < 0) {
        err_prefix(err, "%s", catalog->label);
        catalog_close(catalog);
        return -1;
    }
    *out = catalog;
    return 0;
}
