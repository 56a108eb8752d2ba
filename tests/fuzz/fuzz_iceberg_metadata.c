/* Any bytes as an Iceberg metadata file. Its condensed form, which the catalog keeps, must
 * name just as much, even of a file with a flaw, and be sound if the file is. */
#include "base/text.h"
#include "table/iceberg/expiry.h"
#include "table/iceberg/names.h"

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
        struct expiry expiry = expiry_plan(&condensed, 1000, 10);
        expiry_free(&expiry);
    }
    strings_free(&folders);
    buf_free(&text);
    document_free(&condensed);
    document_free(&whole);
    return 0;
}
