/* Any bytes as an Iceberg metadata file. Its condensed form, which the catalog keeps, must
 * name just as much, even of a file with a flaw, and be sound if the file is. */
#include "base/text.h"
#include "table/iceberg/names.h"
#include "table/iceberg/rewrite.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare(const struct document *a, const struct document *b) {
    if (a->snapshot_count != b->snapshot_count || a->log_count != b->log_count ||
        a->statistics_count != b->statistics_count || a->ref_count != b->ref_count ||
        a->current_snapshot_id != b->current_snapshot_id || a->encrypted != b->encrypted ||
        a->is_view != b->is_view || !text_equal(a->location, b->location))
        abort();
    for (size_t i = 0; i < a->snapshot_count; i++) {
        const char *list = a->snapshots[i].list;
        if (!text_equal(list, b->snapshots[i].list) ||
            a->snapshots[i].promised_files != b->snapshots[i].promised_files ||
            a->snapshots[i].adds_data != b->snapshots[i].adds_data ||
            !text_equal(a->snapshots[i].sink, b->snapshots[i].sink))
            abort();
        const char *below = list && a->location ? iceberg_path_below(a->location, list) : NULL;
        if (below && !text_ends_with(list, below))
            abort();
    }
}

/* Both forms give one plan, and a rewrite loses no field. */
static void expire(const struct document *whole, const struct document *condensed,
                   struct buf text) {
    struct expiry_terms terms = {.now_ms = 1000, .retain_ms = 10};
    struct expiry expiry = expiry_plan(whole, terms), other = expiry_plan(condensed, terms);
    for (size_t i = 0; i < whole->snapshot_count; i++)
        if (expiry_keeps(&expiry, whole->snapshots[i].id) !=
            expiry_keeps(&other, whole->snapshots[i].id))
            abort();
    char *doubt = expiry_doubt(whole, &expiry);
    struct buf next = {0};
    struct document after = {0};
    struct err err;
    if (!doubt && !document_is_gzip(text.data, text.length) &&
        rewrite_document(&(struct rewrite){&text, whole, &expiry, "/old", 1000}, &next, &err) ==
            0 &&
        (document_parse(next.data, next.length, &after, &err) < 0 ||
         json_object_size(after.json) < json_object_size(whole->json)))
        abort();
    document_free(&after);
    buf_free(&next);
    free(doubt);
    expiry_free(&other);
    expiry_free(&expiry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct document whole, condensed = {0};
    struct buf text = {0};
    struct strings folders = {0};
    struct err err;
    bool sound = document_parse((const char *)data, size, &whole, &err) == 0;
    if (json_is_object(whole.json)) {
        document_condense(&whole, NULL, &text);
        if (document_parse(text.data, text.length, &condensed, &err) < 0 && sound)
            abort();
        compare(&whole, &condensed);
        document_partition_folders(&condensed, &folders);
        if (sound)
            expire(&whole, &condensed, (struct buf){.data = (char *)data, .length = size});
    }
    strings_free(&folders);
    buf_free(&text);
    document_free(&condensed);
    document_free(&whole);
    return 0;
}
