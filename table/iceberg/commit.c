#include "table/iceberg/commit.h"

#include "backend/ops.h"
#include "base/codec/decompress.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/rewrite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, GZIP_MEMORY = 8 };

static char *key_of(const struct attempt *attempt, const char *name) {
    return xasprintf("%s%s", attempt->basis->folder_key, name);
}

int attempt_read(const struct format_scan *scan, const struct attempt *attempt, const char *name,
                 struct buf *text, struct document *out, struct err *err) {
    *out = (struct document){0};
    char *key = key_of(attempt, name);
    struct buf bytes = {0}, plain = {0};
    int rc =
        store_read(scan->store, scan->priority, key, NULL, DOCUMENT_MAX_BYTES, &bytes, NULL, err);
    if (rc == 0 && document_is_gzip(bytes.data, bytes.length)) {
        rc =
            decompress(COMPRESSION_GZIP, bytes.data, bytes.length, DOCUMENT_MAX_BYTES, &plain, err);
        buf_free(&bytes);
    } else {
        plain = bytes;
    }
    if (rc == 0 && document_parse(buf_text(&plain), plain.length, out, err) < 0)
        rc = err_prefix(err, "%s", name);
    if (text)
        *text = plain;
    else
        buf_free(&plain);
    free(key);
    return rc;
}

int attempt_read_state(const struct format_scan *scan, const struct attempt *attempt,
                       const struct catalog_state *state, struct document *out, struct err *err) {
    if (!state->metadata)
        return attempt_read(scan, attempt, key_name(state->metadata_location), NULL, out, err);
    return document_of(state->metadata, out, err);
}

int attempt_put(const struct format_scan *scan, const char *key, const struct buf *content,
                const char *like, struct store_condition condition, struct err *err) {
    char token[STORE_TOKEN_SIZE];
    hex_random(token, STORE_TOKEN_DIGITS);
    struct store_request request = {
        .op = STORE_PUT,
        .priority = scan->priority,
        .key = key,
        .write = {.body = {.bytes = buf_text(content), .length = content->length},
                  .condition = condition,
                  .token = token,
                  .source_key = like},
    };
    return store_write(scan->store, &request, NULL, err);
}

int attempt_write(const struct format_scan *scan, const struct expiry_draft *draft,
                  struct store_condition condition, struct err *err) {
    const struct attempt *attempt = draft->detail;
    char *like = key_of(attempt, attempt->base_name);
    int rc = attempt_put(scan, draft->key, &attempt->content, like, condition, err);
    free(like);
    return rc;
}

void attempt_withdraw(const struct format_scan *scan, const struct expiry_draft *draft,
                      struct expiry_outcome *out) {
    struct err err;
    if (store_delete(scan->store, scan->priority, draft->key, &err) < 0) {
        out->note =
            xasprintf("the file of an expiry that was not committed stays for now: %s", err.msg);
        return;
    }
    strings_free(&out->written);
    strings_add(&out->removed, draft->key);
}

static int gzip(struct buf *content, struct err *err) {
    z_stream stream = {.next_in = (Bytef *)content->data, .avail_in = (uInt)content->length};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return err_set(err, ERR_IO, "cannot start zlib");
    struct buf packed = {0};
    stream.avail_out = (uInt)deflateBound(&stream, content->length);
    stream.next_out = buf_extend(&packed, stream.avail_out);
    bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    buf_truncate(&packed, stream.total_out);
    deflateEnd(&stream);
    buf_free(content);
    *content = packed;
    return whole ? 0 : err_set(err, ERR_IO, "cannot compress the new metadata file");
}

/* The store's clock is the one that all writers share. They reject a file from their future. */
static int64_t commit_time_ms(const struct format_scan *scan) {
    int64_t store_ms = scan->store->now_ms(scan->store);
    return store_ms > 0 && store_ms < scan->now_ms ? store_ms : scan->now_ms;
}

static int make_file(const struct format_scan *scan, struct attempt *attempt,
                     const struct buf *text, struct err *err) {
    int64_t number;
    if (iceberg_naming_of(attempt->base_name, &number) != attempt->basis->naming)
        return err_set(err, ERR_STALE, "its metadata files are now named in another way");
    const char *codec = document_property(&attempt->base, PROPERTY_CODEC);
    bool packed = codec && strcasecmp(codec, "gzip") == 0;
    attempt->name = iceberg_own_name(attempt->basis->naming, number + 1, packed);
    char *address = xasprintf("%s%s", attempt->basis->folder_address, attempt->base_name);
    struct rewrite rewrite = {text, &attempt->base, &attempt->expiry, address,
                              commit_time_ms(scan)};
    int rc = rewrite_document(&rewrite, &attempt->content, err);
    free(address);
    return rc == 0 && packed ? gzip(&attempt->content, err) : rc;
}

static int find_in_catalog(struct attempt *attempt, struct err *err) {
    if (catalog_load(attempt->entry, &attempt->state, err) < 0)
        return -1;
    const char *address = attempt->state.metadata_location;
    if (text_after(address, attempt->basis->folder_address) != key_name(address))
        return err_set(err, ERR_STALE, "its catalog now points to %s", address);
    attempt->base_name = xstrdup(key_name(address));
    return 0;
}

static int plan(struct attempt *attempt, struct expiry_terms terms, struct err *err) {
    attempt->expiry = expiry_plan(&attempt->base, terms);
    char *settings = offer_settings(&attempt->base);
    char *doubt = text_equal(settings, attempt->basis->settings)
                      ? expiry_doubt(&attempt->base, &attempt->expiry)
                      : xstrdup("it was replaced, moved or given another retention meanwhile");
    int rc = doubt ? err_set(err, ERR_STALE, "%s", doubt) : 0;
    free(doubt);
    free(settings);
    return rc;
}

static bool catalog_writes(const struct attempt *attempt) {
    return attempt->entry && catalog_takes_updates(attempt->entry->catalog);
}

static int draft_expiry(const struct format_scan *scan, const struct format_table *table,
                        struct expiry_terms terms, struct expiry_draft *out, struct err *err) {
    struct attempt *attempt = out->detail = xcalloc(1, sizeof *attempt);
    attempt->basis = table->expiry.basis;
    attempt->entry = table->entries.count > 0 ? table->entries.items : NULL;
    if ((attempt->entry ? find_in_catalog(attempt, err) : commit_find_by_name(scan, attempt, err)) <
        0)
        return -1;
    struct buf text = {0};
    int rc = catalog_writes(attempt)
                 ? attempt_read_state(scan, attempt, &attempt->state, &attempt->base, err)
                 : attempt_read(scan, attempt, attempt->base_name, &text, &attempt->base, err);
    if (rc == 0)
        rc = plan(attempt, terms, err);
    if (rc == 0 && !catalog_writes(attempt) && !expiry_list_is_empty(&attempt->expiry.dropped))
        rc = make_file(scan, attempt, &text, err);
    buf_free(&text);
    if (rc < 0)
        return -1;
    out->list = expiry_list_copy(&attempt->expiry.dropped);
    out->key = key_of(attempt, attempt->name ? attempt->name : attempt->base_name);
    out->by_name = !attempt->entry;
    return 0;
}

static void commit_expiry(const struct format_scan *scan, const struct expiry_draft *draft,
                          struct expiry_outcome *out) {
    if (draft->by_name)
        commit_by_name(scan, draft, out);
    else if (catalog_writes(draft->detail))
        commit_by_updates(scan, draft, out);
    else
        commit_by_swap(scan, draft, out);
}

static void free_draft(struct expiry_draft *draft) {
    struct attempt *attempt = draft->detail;
    if (attempt) {
        catalog_state_free(&attempt->state);
        free(attempt->base_name);
        expiry_free(&attempt->expiry);
        document_free(&attempt->base);
        free(attempt->name);
        buf_free(&attempt->content);
        free(attempt);
    }
    expiry_list_free(&draft->list);
    free(draft->key);
    *draft = (struct expiry_draft){0};
}

const struct expirer iceberg_expirer = {
    .obstacle = offer_obstacle,
    .draft = draft_expiry,
    .commit = commit_expiry,
    .free_draft = free_draft,
    .free_basis = offer_free_basis,
};
