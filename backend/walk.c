/* A flat listing in parallel. It starts as one range of keys. Whenever a range turns out to have
 * more pages and requests are idle, the rest of it is cut into several ranges. */
#include "backend/ops.h"

#include "backend/key_split.h"
#include "backend/waiter.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    PARALLEL_RANGES = 10,
    /* A range's last page overlaps the next range, so each cut wastes up to one request. */
    EARLY_CUTS = 12,
    KEYS_FOR_AN_EARLY_CUT = 250,
    KEYS_FOR_A_LATER_CUT = 4000,
};

/* The keys in (after, last]. NULL is no bound. */
struct key_range {
    struct store_request request;
    char *after, *last, *token;
};

struct walk {
    struct store *store;
    enum store_priority priority;
    const char *prefix;
    struct waiter waiter;
    size_t keys, cuts;
};

static void request_page(struct walk *walk, struct key_range *range) {
    range->request = (struct store_request){
        .op = STORE_LIST,
        .priority = walk->priority,
        .key = walk->prefix,
        .list = {.any_order = true, .start_after = range->after, .token = range->token},
    };
    waiter_submit(&walk->waiter, walk->store, &range->request);
}

static void start_range(struct walk *walk, const char *after, const char *last) {
    struct key_range *range = xcalloc(1, sizeof *range);
    range->after = xstrdup(after);
    range->last = xstrdup(last);
    request_page(walk, range);
}

static void range_free(struct key_range *range) {
    free(range->after);
    free(range->last);
    free(range->token);
    free(range);
}

/* Drops what belongs to later ranges. True if there was any. */
static bool trim_page(struct listing *page, const char *last) {
    size_t count = page->count;
    while (last && page->count > 0 && strcmp(page->objects[page->count - 1].key, last) > 0)
        object_free(&page->objects[--page->count]);
    return page->count < count;
}

/* Hands the far part of the range to new ranges. They grow with the listing, so that a long one is
 * cut seldom. */
static void cut_range(struct walk *walk, struct key_range *range, const struct listing *page) {
    size_t idle = PARALLEL_RANGES - 1 - walk->waiter.pending;
    size_t allowed = MIN(walk->keys / KEYS_FOR_AN_EARLY_CUT, EARLY_CUTS) +
                     walk->keys / KEYS_FOR_A_LATER_CUT - walk->cuts;
    if (!page->seekable || page->count == 0)
        return;
    double pages_seen = (double)walk->keys / (double)page->count;
    struct strings cuts = {0};
    key_split(page, strlen(walk->prefix), range->last, pages_seen < 4 ? 0.9 : pages_seen / 4,
              MIN(idle, allowed), &cuts);
    for (size_t i = 0; i < cuts.count; i++)
        start_range(walk, cuts.items[i], i + 1 < cuts.count ? cuts.items[i + 1] : range->last);
    if (cuts.count > 0) {
        text_assign(&range->last, cuts.items[0]);
    }
    walk->cuts += cuts.count;
    strings_free(&cuts);
}

/* Asks for the range's next page, or frees the range. */
static void continue_range(struct walk *walk, struct key_range *range, struct listing *page) {
    bool reached_end = trim_page(page, range->last);
    walk->keys += page->count;
    if (reached_end || !page->next) {
        range_free(range);
        return;
    }
    cut_range(walk, range, page);
    text_assign(&range->token, page->next);
    request_page(walk, range);
}

int store_walk(struct store *store, enum store_priority priority, const char *prefix,
               listing_fn visit, void *context, struct err *err) {
    struct walk walk = {
        .store = store, .priority = priority, .prefix = prefix, .waiter = WAITER_INIT};
    start_range(&walk, NULL, NULL);
    int rc = 0;
    for (struct store_request *request; (request = waiter_take(&walk.waiter));) {
        struct key_range *range = CONTAINER_OF(request, struct key_range, request);
        struct listing page = request->list.page;
        if (rc == 0 && request->err.code != ERR_NONE) {
            *err = request->err;
            rc = -1;
        }
        if (rc == 0) {
            continue_range(&walk, range, &page);
            rc = visit(context, &page, err);
        } else {
            range_free(range);
        }
        listing_free(&page);
    }
    return rc;
}
