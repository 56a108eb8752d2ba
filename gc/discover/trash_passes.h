/* gc/discover/trash_passes.h: finds the passes that left something in a trash, from a listing
 * alone. It reads no table, so it also finds the trash of one that is refused or gone. */
#pragma once

#include "gc/model/report.h"

struct trash_pass {
    char *table, *folder;
    struct strings manifests; /* their keys, oldest first */
    char *end;                /* the key of its end mark, or NULL if it was cut short */
    bool from_newer_release;
    /* The table's newest pass, or one that was cut short and that the newest carried on. */
    bool is_last;
};

struct trash_passes {
    struct trash_pass *items; /* by table, and in each the newest first */
    size_t count;
};

/* Looks under the request's prefix, and in the folders above it as far as the source goes. The
 * caller frees *out even after a failure. */
int trash_passes_find(struct trash_passes *out, const struct source *source,
                      const struct gc_request *request, struct err *err);
void trash_passes_free(struct trash_passes *passes);
