/* The flat listing of a hierarchical namespace. The service walks the tree, so that '/' sorts
 * lowest: a, a/x, a-b. Tarn needs the order of bytes: a-b, a/x. Call "a-b" an early sibling of the
 * folder "a".
 *
 * Sorting mends a whole listing. A page of a longer one can lack two kinds of key: the folders of
 * which the cursor is in an early sibling, since the service has passed them; and the early
 * siblings of the folders in which the page ends, since it has not come to them. Small listings
 * find the first key of either kind. The page stops before that, and the next one starts there.
 *
 * A directory is listed, as its marker, only while it is empty. */
#include "backend/azure/listing.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static int tree_rank(char c) {
    return c == '\0' ? 0 : c == '/' ? 1 : (unsigned char)c + 1;
}

/* Like strcmp(), in the service's order. */
static int tree_order(const char *a, const char *b) {
    while (*a && *a == *b)
        a++, b++;
    return tree_rank(*a) - tree_rank(*b);
}

/* The keys after a given one are not those that the service lists after it. */
static bool takes_any_order(const struct http_call *call) {
    return call->request->list.any_order && !listing_of(call)->cursor.from;
}

/* Asks for the first entry that begins with the first `length` bytes of the key. */
static int probe(struct http_call *call, const char *key, size_t length, bool by_folder,
                 call_step next) {
    struct azure_query query = {
        .prefix = xstrndup(key, length), .most = 1, .by_folder = by_folder, .is_probe = true};
    return azure_ask(call, query, next);
}

static const char *probed_key(const struct azure_listing *listing) {
    return listing->page.count > 0 ? listing->page.entries[0].object.key : NULL;
}

static void lower_bound_to(struct azure_listing *listing, const char *key) {
    if (listing->bound && strcmp(listing->bound, key) <= 0)
        return;
    text_assign(&listing->bound, key);
}

/* Drops the folders that hold something, and what lies past the bound or the limit. `inner` is a
 * key that exists but is not among the entries. Either may be NULL. */
static void trim_found(struct azure_listing *listing, const char *limit, const char *inner) {
    struct azure_page *found = &listing->found;
    const char *bound = listing->bound;
    azure_sort_entries(found);
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct azure_entry *entry = &found->entries[i];
        const char *key = entry->object.key;
        bool in_use =
            entry->kind == AZURE_FOLDER &&
            ((i + 1 < found->count && text_starts_with(entry[1].object.key, key)) ||
             (bound && text_starts_with(bound, key)) || (inner && text_starts_with(inner, key)));
        if (in_use || (bound && strcmp(key, bound) >= 0) || (limit && strcmp(key, limit) > 0))
            object_free(&entry->object);
        else
            found->entries[kept++] = *entry;
    }
    found->count = kept;
}

static int end_page(struct http_call *call, const char *inner) {
    struct azure_listing *listing = listing_of(call);
    struct azure_cursor next = listing->cursor;
    next.ahead = (struct azure_page){.marker = listing->marker};
    if (takes_any_order(call)) {
        trim_found(listing, NULL, inner);
    } else {
        trim_found(listing, listing->last, inner);
        next.inclusive =
            listing->bound && (!listing->last || strcmp(listing->bound, listing->last) <= 0);
        next.from = next.inclusive ? listing->bound : listing->last;
        next.ahead.marker = NULL;
    }
    bool goes_on = listing->last || listing->bound;
    bool is_whole = !goes_on && !call->request->list.token;
    return azure_deliver(call, goes_on ? &next : NULL, is_whole || !takes_any_order(call));
}

static int after_content_probe(struct http_call *call, struct err *err) {
    (void)err;
    return end_page(call, probed_key(listing_of(call)));
}

/* If the page ends with a folder, nothing in it says whether that is empty. */
static int check_last_folder(struct http_call *call) {
    const char *last = listing_of(call)->last;
    if (last && text_ends_with(last, "/"))
        return probe(call, last, strlen(last), false, after_content_probe);
    return end_page(call, NULL);
}

static int seek_early_sibling(struct http_call *call);

/* A listing by folder is in the order of bytes, so an early sibling would come first. */
static int after_sibling_probe(struct http_call *call, struct err *err) {
    (void)err;
    struct azure_listing *listing = listing_of(call);
    const char *first = probed_key(listing);
    unsigned char c = first ? (unsigned char)first[listing->at] : '/';
    if (c != '\0' && c < '/' && azure_cursor_wants(&listing->cursor, first) &&
        !text_equal(first, listing->cursor.from)) {
        lower_bound_to(listing, first);
        return check_last_folder(call);
    }
    listing->at++;
    return seek_early_sibling(call);
}

/* Goes down the folders of the last key. Those that the cursor has reached are past their early
 * siblings. */
static int seek_early_sibling(struct http_call *call) {
    struct azure_listing *listing = listing_of(call);
    const char *last = listing->last, *from = listing->cursor.from;
    for (; last[listing->at]; listing->at++)
        if (last[listing->at] == '/' && (!from || strncmp(from, last, listing->at + 1) != 0))
            return probe(call, last, listing->at, true, after_sibling_probe);
    return check_last_folder(call);
}

static int after_page(struct http_call *call, struct err *err) {
    (void)err;
    struct azure_listing *listing = listing_of(call);
    struct azure_page *page = &listing->page;
    const char *from = listing->cursor.from;
    bool in_order = !takes_any_order(call);
    char *last = page->count > 0 ? xstrdup(page->entries[page->count - 1].object.key) : NULL;
    bool has_moved =
        last && (!in_order || !from ||
                 (azure_cursor_wants(&listing->cursor, last) && tree_order(last, from) >= 0));
    azure_keep_wanted(listing, page);
    if (!page->marker || !has_moved) {
        free(last);
        return page->marker ? azure_ask_at_cursor(call, page->marker, after_page)
                            : end_page(call, NULL);
    }
    listing->last = last;
    listing->marker = xstrdup(page->marker);
    listing->at = strlen(prefix_of(call));
    return in_order ? seek_early_sibling(call) : check_last_folder(call);
}

static int seek_passed_folder(struct http_call *call, const char *first);

static int after_folder_probe(struct http_call *call, struct err *err) {
    (void)err;
    struct azure_listing *listing = listing_of(call);
    const char *first = probed_key(listing);
    if (!first)
        return azure_ask_at_cursor(call, NULL, after_page);
    if (first[listing->at] == '/' && first[listing->at + 1] == '\0')
        lower_bound_to(listing, first);
    listing->at++;
    return seek_passed_folder(call, first);
}

/* Goes through the names of which the cursor's key is, or is in, an early sibling. Those before
 * `first`, which the last probe found, do not exist. */
static int seek_passed_folder(struct http_call *call, const char *first) {
    struct azure_listing *listing = listing_of(call);
    const char *from = listing->cursor.from;
    for (size_t at; from[at = listing->at]; listing->at++) {
        if ((unsigned char)from[at] >= '/' || at == 0 || from[at - 1] == '/')
            continue;
        char *folder = xasprintf("%.*s/", (int)at, from);
        bool may_exist = !first || tree_order(folder, first) >= 0;
        free(folder);
        if (may_exist)
            return probe(call, from, at, false, after_folder_probe);
    }
    return azure_ask_at_cursor(call, NULL, after_page);
}

int azure_list_tree(struct http_call *call, struct err *err) {
    (void)err;
    struct azure_listing *listing = listing_of(call);
    const char *from = listing->cursor.from;
    if (takes_any_order(call))
        return azure_ask_at_cursor(call, listing->cursor.ahead.marker, after_page);
    if (!from || !text_starts_with(from, prefix_of(call)))
        return azure_ask_at_cursor(call, NULL, after_page);
    listing->at = strlen(prefix_of(call));
    return seek_passed_folder(call, NULL);
}
