#include "gc/discover/catalog_tables.h"

#include "backend/scheme.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/roster.h"
#include "table/catalogs/whereabouts.h"

#include <stdlib.h>
#include <string.h>

/* The store that was opened last. The roots come in order, so each is tried once. */
struct origin {
    char *address;
    const struct source *source; /* NULL after a failure */
    struct err failure;
};

static void open_origin(struct gc *gc, const struct gc_policy *policy, const char *root,
                        struct origin *origin) {
    struct buf top = {0};
    uri_add_origin(&top, root);
    buf_add_char(&top, '/');
    if (text_equal(origin->address, top.data)) {
        buf_free(&top);
        return;
    }
    free(origin->address);
    origin->address = buf_take(&top);
    const char *rest;
    int rc =
        scheme_of(root, &rest)
            ? stores_find(gc->stores, policy->source_options, origin->address, &origin->source,
                          &rest, &origin->failure)
            : err_set(&origin->failure, ERR_UNSUPPORTED, "Tarn cannot open a store of that kind");
    if (rc < 0)
        origin->source = NULL;
}

static void add_gap(struct catalog_gaps *gaps, const char *address, const struct err *why) {
    *ARRAY_ADD(gaps->items, gaps->count) =
        (struct catalog_gap){xstrdup(address), why->code, xstrdup(why->msg)};
}

int catalog_tables_as_neighbours(struct gc *gc, const struct gc_policy *policy, int64_t since_us,
                                 struct work *work, struct neighbours *out,
                                 struct catalog_gaps *gaps, struct err *err) {
    catalog_gaps_free(gaps);
    if (roster_refresh(policy->roster, gc, since_us, work, err) < 0)
        return -1;
    struct err trouble;
    if (roster_trouble(policy->roster, &trouble))
        add_gap(gaps, NULL, &trouble);
    struct strings roots = {0};
    struct origin origin = {0};
    roster_roots(policy->roster, &roots);
    for (size_t i = 0; i < roots.count; i++) {
        open_origin(gc, policy, roots.items[i], &origin);
        const char *root = origin.source ? stores_key(origin.source->store, roots.items[i]) : NULL;
        if (root && out)
            neighbours_add(gc, origin.source,
                           &(struct known_table){.root = (char *)root, .format = catalog_format()},
                           false, out);
        else if (!root && origin.failure.code !=
                              ERR_NOT_FOUND) /* a bucket that has gone holds no reference */
            add_gap(gaps, roots.items[i], &origin.failure);
    }
    free(origin.address);
    strings_free(&roots);
    return 0;
}

void catalog_gaps_free(struct catalog_gaps *gaps) {
    for (size_t i = 0; i < gaps->count; i++) {
        free(gaps->items[i].address);
        free(gaps->items[i].why);
    }
    free(gaps->items);
    *gaps = (struct catalog_gaps){0};
}
