#include "table/iceberg/rewrite.h"

#include "base/codec/json_scan.h"
#include "base/key_set.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { DEFAULT_LOG_LENGTH = 100 };

/* The text of an array's element, or of an object's member with its name. */
struct item {
    const char *start, *value, *end;
};

/* Steps over the bracket or comma and the item after it. jansson has accepted this text, and holds
 * the items in the same order, so the caller knows that there is one. */
static struct item next_item(struct json_scan *scan, bool named) {
    struct item item;
    json_scan_peek(scan);
    scan->at += scan->at < scan->end;
    json_scan_peek(scan);
    item.start = scan->at;
    if (named) {
        json_scan_skip(scan);
        json_scan_peek(scan);
        scan->at += scan->at < scan->end;
        json_scan_peek(scan);
    }
    item.value = scan->at;
    json_scan_skip(scan);
    item.end = scan->at;
    return item;
}

static struct json_scan scan_value(struct item item) {
    return json_scan_open(item.value, (size_t)(item.end - item.value));
}

/* With a comma, unless it comes first after its bracket. */
static void add_text(struct buf *out, const char *start, const char *end) {
    if (!strchr("[{", out->data[out->length - 1]))
        buf_add_char(out, ',');
    buf_add(out, start, (size_t)(end - start));
}

static bool is_of_dropped(const struct expiry *expiry, const json_t *entry) {
    const json_t *id = json_object_get(entry, "snapshot-id");
    return json_is_integer(id) && !expiry_keeps(expiry, json_integer_value(id));
}

/* Leaves the bracket open. */
static void copy_array(const struct rewrite *rewrite, struct item whole, const json_t *array,
                       size_t first, struct buf *out) {
    struct json_scan scan = scan_value(whole);
    buf_add_char(out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        struct item item = next_item(&scan, false);
        if (i >= first && !is_of_dropped(rewrite->expiry, json_array_get(array, i)))
            add_text(out, item.start, item.end);
    }
}

/* Travel to a time must not answer with an older snapshot in place of one that has gone. */
static size_t unbroken_from(const struct expiry *expiry, const json_t *snapshot_log) {
    size_t first = json_array_size(snapshot_log);
    for (; first > 0; first--) {
        const json_t *entry = json_array_get(snapshot_log, first - 1);
        int64_t id = json_integer_value(json_object_get(entry, "snapshot-id"));
        if (!expiry_lists(expiry, id) || !expiry_keeps(expiry, id))
            break;
    }
    return first;
}

static void copy_refs(const struct rewrite *rewrite, struct item whole, json_t *refs,
                      struct buf *out) {
    const struct strings *names = &rewrite->expiry->dropped.refs;
    struct key_set dropped = {0};
    for (size_t i = 0; i < names->count; i++)
        key_set_add(&dropped, names->items[i]);
    struct json_scan scan = scan_value(whole);
    buf_add_char(out, '{');
    for (void *at = json_object_iter(refs); at; at = json_object_iter_next(refs, at)) {
        struct item item = next_item(&scan, true);
        if (!key_set_has(&dropped, json_object_iter_key(at)))
            add_text(out, item.start, item.end);
    }
    buf_add_char(out, '}');
    key_set_free(&dropped);
}

size_t rewrite_log_excess(const struct document *document) {
    int64_t most = MAX(document_number(document, PROPERTY_LOG_LENGTH, DEFAULT_LOG_LENGTH), 1);
    return document->log_count < (uint64_t)most ? 0 : document->log_count + 1 - (size_t)most;
}

static void end_log(const struct rewrite *rewrite, struct buf *out) {
    json_t *entry = json_pack("{sIss}", "timestamp-ms", (json_int_t)rewrite->document->updated_ms,
                              "metadata-file", rewrite->address);
    char *text = json_dumps(entry, JSON_COMPACT);
    if (text) /* else the address is not UTF-8, and the check of the result fails */
        add_text(out, text, text + strlen(text));
    buf_add_char(out, ']');
    free(text);
    json_decref(entry);
}

static void copy_value(const struct rewrite *rewrite, const char *name, json_t *value,
                       struct item item, struct buf *out) {
    static const char *const by_snapshot[] = {"snapshots", "statistics", "partition-statistics",
                                              NULL};
    if (text_equal(name, "last-updated-ms")) {
        buf_printf(out, "%" PRId64, MAX(rewrite->now_ms, rewrite->document->updated_ms));
    } else if (text_equal(name, "metadata-log")) {
        copy_array(rewrite, item, value, rewrite_log_excess(rewrite->document), out);
        end_log(rewrite, out);
    } else if (text_equal(name, "refs") && json_is_object(value)) {
        copy_refs(rewrite, item, value, out);
    } else if (text_equal(name, "snapshot-log") && json_is_array(value)) {
        copy_array(rewrite, item, value, unbroken_from(rewrite->expiry, value), out);
        buf_add_char(out, ']');
    } else if (name_matches(name, by_snapshot) && json_is_array(value)) {
        copy_array(rewrite, item, value, 0, out);
        buf_add_char(out, ']');
    } else {
        buf_add(out, item.value, (size_t)(item.end - item.value));
    }
}

/* A wrong file would be the table's current one, so it is read back before it is used. */
static int check_result(const struct rewrite *rewrite, const char *text, size_t length,
                        struct err *err) {
    const struct document *old = rewrite->document;
    const struct expiry_list *dropped = &rewrite->expiry->dropped;
    struct document next;
    bool right = document_parse(text, length, &next, err) == 0 &&
                 next.snapshot_count + dropped->snapshots.count == old->snapshot_count &&
                 next.ref_count + dropped->refs.count == old->ref_count && next.log_count > 0 &&
                 text_equal(next.log[next.log_count - 1], rewrite->address);
    document_free(&next);
    return right ? 0 : err_set(err, ERR_UNSUPPORTED, "its metadata cannot be rewritten faithfully");
}

int rewrite_document(const struct rewrite *rewrite, struct buf *out, struct err *err) {
    json_t *root = rewrite->document->json, *value;
    const json_t *snapshot_log = json_object_get(root, "snapshot-log");
    if (rewrite->document->updated_ms <= 0)
        return err_set(err, ERR_UNSUPPORTED, "its metadata has no last-updated-ms");
    if (snapshot_log && !json_is_null(snapshot_log) && !json_is_array(snapshot_log))
        return err_set(err, ERR_UNSUPPORTED, "its snapshot-log is not a list");
    size_t start = out->length;
    struct json_scan scan = json_scan_open(buf_text(rewrite->text), rewrite->text->length);
    buf_add_char(out, '{');
    const char *name;
    json_object_foreach (root, name, value) {
        struct item item = next_item(&scan, true);
        if (scan.fault)
            return err_set(err, ERR_UNSUPPORTED, "its field \"%s\" cannot be copied: %s", name,
                           scan.fault);
        add_text(out, item.start, item.value);
        copy_value(rewrite, name, value, item, out);
    }
    if (!json_object_get(root, "metadata-log")) {
        buf_add_text(out, ",\"metadata-log\":[");
        end_log(rewrite, out);
    }
    buf_add_char(out, '}');
    return check_result(rewrite, out->data + start, out->length - start, err);
}

static void require_ref(json_t *requirements, const char *name, int64_t snapshot_id) {
    json_array_append_new(
        requirements,
        json_pack("{ssssso}", "type", "assert-ref-snapshot-id", "ref", name, "snapshot-id",
                  snapshot_id == NO_SNAPSHOT ? json_null() : json_integer(snapshot_id)));
}

json_t *rewrite_requirements(const struct document *document) {
    json_t *requirements = json_array();
    if (document->uuid)
        json_array_append_new(
            requirements, json_pack("{ssss}", "type", "assert-table-uuid", "uuid", document->uuid));
    bool has_main = false;
    for (size_t i = 0; i < document->ref_count; i++) {
        has_main |= text_equal(document->refs[i].name, MAIN_BRANCH);
        require_ref(requirements, document->refs[i].name, document->refs[i].snapshot_id);
    }
    if (!has_main)
        require_ref(requirements, MAIN_BRANCH, document->current_snapshot_id);
    return requirements;
}

static void remove_statistics(json_t *updates, const json_t *list, const char *action,
                              const struct expiry *expiry) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (is_of_dropped(expiry, json_array_get(list, i)))
            json_array_append_new(
                updates, json_pack("{sssO}", "action", action, "snapshot-id",
                                   json_object_get(json_array_get(list, i), "snapshot-id")));
}

/* Older servers take only one snapshot in an update, and not all drop its statistics unasked. */
json_t *rewrite_updates(const struct document *document, const struct expiry *expiry) {
    json_t *updates = json_array();
    for (size_t i = 0; i < expiry->dropped.refs.count; i++)
        json_array_append_new(updates, json_pack("{ssss}", "action", "remove-snapshot-ref",
                                                 "ref-name", expiry->dropped.refs.items[i]));
    remove_statistics(updates, json_object_get(document->json, "statistics"), "remove-statistics",
                      expiry);
    remove_statistics(updates, json_object_get(document->json, "partition-statistics"),
                      "remove-partition-statistics", expiry);
    for (size_t i = 0; i < document->snapshot_count; i++)
        if (!expiry_keeps(expiry, document->snapshots[i].id))
            json_array_append_new(updates,
                                  json_pack("{sss[I]}", "action", "remove-snapshots",
                                            "snapshot-ids", (json_int_t)document->snapshots[i].id));
    return updates;
}
