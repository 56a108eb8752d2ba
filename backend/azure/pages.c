/* List Blobs: one page from the service. */
#include "backend/azure/listing.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ONELAKE_DOMAIN ".fabric.microsoft.com"

enum { LARGEST_PAGE = 5000 };

static void query_free(struct azure_query *query) {
    free(query->prefix);
    free(query->start);
    free(query->marker);
}

void azure_listing_free(struct azure_listing *listing) {
    if (!listing)
        return;
    azure_cursor_free(&listing->cursor);
    azure_page_free(&listing->found);
    azure_page_free(&listing->page);
    query_free(&listing->query);
    free(listing->last);
    free(listing->marker);
    free(listing->bound);
    free(listing);
}

static int after_page(struct http_call *call, struct err *err);

static int send_query(struct http_call *call) {
    const struct azure_query *query = &listing_of(call)->query;
    char most[16];
    snprintf(most, sizeof most, "%u", MIN(query->most, LARGEST_PAGE));
    azure_page_free(&listing_of(call)->page);
    http_send(call, "GET", NULL, after_page);
    url_add_parameter(&call->query, "comp", "list");
    url_add_parameter(&call->query, "delimiter", query->by_folder ? "/" : NULL);
    url_add_parameter(&call->query, "include", "metadata");
    url_add_parameter(&call->query, "marker", query->marker);
    url_add_parameter(&call->query, "maxresults", query->most ? most : NULL);
    url_add_parameter(&call->query, "prefix", *query->prefix ? query->prefix : NULL);
    url_add_parameter(&call->query, "restype", "container");
    url_add_parameter(&call->query, "startFrom", query->marker ? NULL : query->start);
    return CALL_SENDING;
}

static int after_folder_check(struct http_call *call, struct err *err) {
    /* In a flat namespace a folder need not exist to hold something. */
    bool is_no_folder = azure_says_absent(&azure_state(call)->outcome) ||
                        (call->exchange.reply.status == 200 && !azure_found_folder(call));
    if (is_no_folder && azure_of(call)->namespace == NAMESPACE_HIERARCHICAL)
        return listing_of(call)->after_page(call, err);
    if (azure_check(call, err) == 0 || !err_may_pass(err->code))
        *err = call->verdict;
    return -1;
}

/* A hierarchical namespace refuses a prefix that leads through a file. Nothing is there, then. */
static int look_into_refusal(struct http_call *call, const struct err *refusal) {
    const char *prefix = listing_of(call)->query.prefix;
    const char *slash = strrchr(prefix, '/');
    int status = call->exchange.reply.status;
    if (azure_of(call)->namespace == NAMESPACE_FLAT || !slash || slash == prefix ||
        (status != 400 && status != 404 && status != 409))
        return -1;
    char *folder = xstrndup(prefix, (size_t)(slash + 1 - prefix));
    call->verdict = *refusal;
    http_send(call, "HEAD", azure_folder_name(call, folder), after_folder_check);
    free(folder);
    return CALL_SENDING;
}

static void learn_from_page(struct azure *azure, const struct azure_page *page) {
    if (page->hierarchical)
        azure->namespace = NAMESPACE_HIERARCHICAL;
    for (size_t i = 0; i < page->count; i++) {
        enum azure_namespace unknown = NAMESPACE_UNKNOWN;
        if (page->entries[i].kind != AZURE_PREFIX && azure->namespace == unknown)
            atomic_compare_exchange_strong(&azure->namespace, &unknown, NAMESPACE_FLAT);
        if (page->entries[i].kind == AZURE_FOLDER)
            azure->has_folders = true;
    }
}

static int after_page(struct http_call *call, struct err *err) {
    struct azure_listing *listing = listing_of(call);
    struct azure_query *query = &listing->query;
    struct azure_page *page = &listing->page;
    if (azure_check(call, err) < 0)
        return look_into_refusal(call, err);
    if (azure_read_page(&call->exchange.reply.body, query->prefix, page, err) < 0)
        return -1;
    if (page->marker && text_equal(page->marker, query->marker))
        return err_set(err, ERR_TRANSIENT, "the listing does not advance");
    learn_from_page(azure_of(call), page);
    if (!query->is_probe || page->count > 0 || !page->marker)
        return listing->after_page(call, err);
    text_assign(&query->marker, page->marker);
    return send_query(call);
}

int azure_ask(struct http_call *call, struct azure_query query, call_step next) {
    struct azure_listing *listing = listing_of(call);
    query_free(&listing->query);
    listing->query = query;
    listing->after_page = next;
    return send_query(call);
}

/* OneLake can answer `startFrom` with an empty last page, unless its workspace is given by id. */
static bool is_onelake(const struct azure *azure) {
    return text_ends_with(azure->common.base.url, ONELAKE_DOMAIN) ||
           text_ends_with(azure->endpoint.host, ONELAKE_DOMAIN);
}

/* A name from which the service lists all that the cursor wants, or NULL for its own start. The
 * entries that this gives too early are dropped later, so an earlier name is always safe. */
static char *start_of(const struct http_call *call) {
    const char *from = listing_of(call)->cursor.from, *prefix = prefix_of(call);
    if (!from || !text_starts_with(from, prefix) || !utf8_valid(from) || is_onelake(azure_of(call)))
        return NULL;
    bool by_folder = call->request->list.by_folder;
    /* A directory may be compared by its name, which sorts before "NAME-1" as "NAME/" does not. */
    bool stops_early = by_folder && azure_of(call)->namespace != NAMESPACE_FLAT;
    size_t length = strlen(prefix);
    /* The service may order names by UTF-16, which differs from the order of bytes from U+E000 on.
     */
    for (unsigned char c; (c = (unsigned char)from[length]) >= ' ' && c < 0xee; length++)
        if ((c == '/' && (by_folder || !from[length + 1])) || (c < '/' && stops_early))
            break;
    return length > strlen(prefix) ? xstrndup(from, length) : NULL;
}

int azure_ask_at_cursor(struct http_call *call, const char *marker, call_step next) {
    struct azure_query query = {
        .prefix = xstrdup(prefix_of(call)),
        .start = start_of(call),
        .marker = xstrdup(marker),
        .most = call->request->list.max_keys,
        .by_folder = call->request->list.by_folder,
    };
    return azure_ask(call, query, next);
}
