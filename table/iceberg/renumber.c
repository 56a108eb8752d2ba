/* table/iceberg/renumber.c: a catalog may give its metadata files any name. The log of the current
 * one then shows their order. */
#include "backend/ops.h"
#include "base/text.h"
#include "table/iceberg/document.h"
#include "table/iceberg/table.h"

/* With v<N> files there may be a writer that ignores the catalog, so such a mix stays refused. */
static bool needs_numbers(const struct table *table) {
    bool any = false;
    for (size_t i = 0; i < table->metadata_count; i++) {
        if (table->metadata[i].naming == NAMING_PATH)
            return false;
        any |= table->metadata[i].naming == NAMING_OTHER;
    }
    return any;
}

/* Those in the log count from 1. The others get FORMAT_UNSET. */
static void number_by_log(struct table *table, const struct document *head) {
    json_t *places = json_object();
    for (size_t i = 0; i < head->log_count; i++)
        json_object_set_new_nocheck(places, key_name(head->log[i]),
                                    json_integer((json_int_t)i + 1));
    table->metadata[0].number = (int64_t)head->log_count + 1;
    for (size_t i = 1; i < table->metadata_count; i++) {
        const json_t *place = json_object_get(places, key_name(table->metadata[i].object->key));
        table->metadata[i].number = place ? json_integer_value(place) : FORMAT_UNSET;
    }
    json_decref(places);
}

/* A file outside the log is taken for a rival of the first file in it that is newer. If the oldest
 * is newer it gets 0, and if none is it may be a commit under way. */
static void number_by_time(struct table *table) {
    size_t logged = 0;
    while (logged < table->metadata_count && table->metadata[logged].number != FORMAT_UNSET)
        logged++;
    for (size_t i = logged; i < table->metadata_count; i++) {
        struct metadata_file *file = &table->metadata[i];
        size_t newer = 0;
        while (newer < logged && table->metadata[newer].object->mtime_ms > file->object->mtime_ms)
            newer++;
        file->number = newer == logged ? 0 : table->metadata[newer].number + 1;
    }
}

int table_renumber(struct table *table, struct err *err) {
    if (!table->located || !needs_numbers(table))
        return 0;
    const struct format_scan *scan = table->scan;
    struct buf bytes = {0};
    struct document head = {0};
    int rc = store_read(scan->store, scan->priority, table->metadata[0].object->key, NULL,
                        DOCUMENT_MAX_BYTES, &bytes, NULL, err);
    struct err flaw;
    if (rc == 0 && document_parse(buf_text(&bytes), bytes.length, &head, &flaw) < 0) {
        table_refuse(table, "%s: %s", table_show(table, table->metadata[0].object->key), flaw.msg);
    } else if (rc == 0) {
        number_by_log(table, &head);
        table_sort_metadata(table, 1);
        number_by_time(table);
        table_sort_metadata(table, 1);
        for (size_t i = 0; i < table->metadata_count; i++)
            table->metadata[i].naming = NAMING_CATALOG;
        table->renumbered = true;
    }
    document_free(&head);
    buf_free(&bytes);
    return rc;
}
