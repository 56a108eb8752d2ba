/* read_tool SOURCE LOCATOR...: reads the Iceberg table at SOURCE once for each locator, where "" is
 * none, and prints a line of JSON for each read. It has a sink of its own, and links without gc/.
 */
#include "backend/source.h"
#include "base/mem.h"
#include "table/format.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *references;

static void restart(struct format_scan *scan) {
    (void)scan;
    json_array_clear(references);
}

static void version(struct format_scan *scan, const struct format_version *reported) {
    (void)scan;
    (void)reported;
}

static void reference(struct format_scan *scan, const struct format_ref *ref) {
    size_t root = format_is_under(ref->name, scan->root) ? strlen(scan->root) : 0;
    json_t *entry = json_pack("{ss sb sb sb ss?}", "name", ref->name + root, "live",
                              ref->last == FORMAT_OPEN, "kept", ref->dropped_ms == FORMAT_OPEN,
                              "tentative", ref->tentative, "reason", ref->reason);
    json_array_append_new(references, entry);
}

/* The memos last from one read to the next, as they do in the index. */
static struct memo {
    char *key;
    struct buf bytes;
} * memos;
static size_t memo_count;

static bool memo_get(struct format_scan *scan, const struct object *object, struct buf *out) {
    (void)scan;
    for (size_t i = memo_count; i-- > 0;) {
        if (strcmp(memos[i].key, object->key) == 0) {
            buf_truncate(out, 0);
            buf_add(out, memos[i].bytes.data, memos[i].bytes.length);
            return true;
        }
    }
    return false;
}

static void memo_put(struct format_scan *scan, const struct object *object, const void *bytes,
                     size_t length) {
    (void)scan;
    struct memo memo = {.key = xstrdup(object->key)};
    buf_add(&memo.bytes, bytes, length);
    *ARRAY_ADD(memos, memo_count) = memo;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the sink's signature */
static enum in_listing listed(struct format_scan *scan, const char *key, uint64_t *size) {
    (void)scan;
    (void)key;
    (void)size;
    return LISTED_UNKNOWN;
}

static struct expiry_terms expiry_terms(struct format_scan *scan, int64_t retention_ms) {
    return (struct expiry_terms){.now_ms = scan->now_ms, .retain_ms = retention_ms};
}

static int step(struct format_scan *scan, uint64_t done, uint64_t total, struct err *err) {
    (void)scan;
    (void)done;
    (void)total;
    (void)err;
    return 0;
}

static const struct format_sink sink = {.restart = restart,
                                        .version = version,
                                        .reference = reference,
                                        .memo_get = memo_get,
                                        .memo_put = memo_put,
                                        .listed = listed,
                                        .expiry_terms = expiry_terms,
                                        .step = step};

static int print_read(struct format_scan *scan, struct err *err) {
    const struct format *format = format_named("iceberg");
    struct format_table table = format_table_new();
    references = json_array();
    int rc = format->read(scan, &table, err);
    json_t *out =
        json_pack("{sI ss? ss? so}", "version", (json_int_t)table.version, "refused", table.refused,
                  "refused_to_delete", table.refused_to_delete, "references", references);
    json_dumpf(out, stdout, 0);
    putchar('\n');
    json_decref(out);
    format_table_free(format, &table);
    return rc;
}

int main(int argc, char **argv) {
    struct source source;
    struct err err = {.msg = "usage: read_tool SOURCE LOCATOR..."};
    struct source_options options = {.io_timeout_ms = MINUTE_MS};
    int rc = argc < 3 ? -1 : source_open(&source, argv[1], &options, clock_system(), &err);
    if (rc == 0) {
        struct address_book book;
        address_book_init(&book, source.store->url, source.prefix, source.prefix,
                          &(struct address_aliases){0});
        struct format_scan scan = {.store = source.store,
                                   .root = source.prefix,
                                   .source_prefix = source.prefix,
                                   .sink = &sink,
                                   .addresses = &book};
        for (int i = 2; rc == 0 && i < argc; i++) {
            scan.locator = *argv[i] ? argv[i] : NULL;
            rc = print_read(&scan, &err);
        }
        address_book_free(&book);
        source_close(&source);
    }
    if (rc < 0)
        fprintf(stderr, "%s\n", err.msg);
    return rc < 0;
}
