#include "fs/tree/fetch.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/tree/flat.h"

#include <errno.h>
#include <xxhash.h>

/* How long an old answer is held back for a fresh one. Once that has been in vain, a path of many
 * names must not pay it for each, so for a while the store gets only a moment. */
enum {
    PATIENCE_US = 3 * 1000 * 1000,
    OUTAGE_PATIENCE_US = 250 * 1000,
    OUTAGE_MEMORY_US = 30 * 1000 * 1000,
};

/* With fewer folders on a full page, it is faster to list each by itself, side by side. */
enum { FEWEST_FOLDERS_PER_FLAT_PAGE = 24 };

enum fetch_kind {
    FETCH_PAGE,
    FETCH_PROBE, /* for one name: a HEAD, and a listing of it as a folder */
    FETCH_FLAT,
};

struct fetch {
    LIST_ENTRY(fetch) in_folder, in_fetcher, in_flat;
    struct fetcher *fetcher;
    struct folder *folder;
    enum fetch_kind kind;
    bool ahead, guessed;
    char *name; /* that a probe asks about, or that a page starts after */
    char *key, *listed_prefix, *token;
    int64_t asked_us, dated_us;
    struct store_request list, head;
    bool listing, heading;
    bool head_goes_first;
    struct page *page;
    struct flat flat;
    bool spoiled;
    bool found_folder, found_link;
    bool finished;
    enum err_code failure;
    unsigned waiters;
    pthread_cond_t ended;
};

int64_t fetcher_date(struct fetcher *fetcher) {
    return folders_date(fetcher->folders, fetcher->clock->steady_us(fetcher->clock));
}

static void fetch_free(struct fetch *fetch) {
    pthread_cond_destroy(&fetch->ended);
    object_free(&fetch->head.head.object);
    flat_free(&fetch->flat);
    free(fetch->name);
    free(fetch->key);
    free(fetch->listed_prefix);
    free(fetch->token);
    free(fetch);
}

/* A folder may be listed every second, and its odd keys are no news then. */
static void warn_once(struct fetcher *fetcher, const char *warning) {
    uint64_t hash = XXH3_64bits(warning, strlen(warning));
    uint64_t *slot = &fetcher->warned[hash % WARNINGS_REMEMBERED];
    if (*slot != hash)
        log_warn("%s", warning);
    *slot = hash;
}

/* A name that the store does not take cannot be in it. */
static const struct err *failure_of(const struct fetch *fetch) {
    enum err_code list = fetch->list.err.code;
    enum err_code head = fetch->head.err.code;
    if (fetch->kind != FETCH_PROBE)
        return list == ERR_NONE ? NULL : &fetch->list.err;
    if (list != ERR_NONE && list != ERR_INVALID)
        return &fetch->list.err;
    if (fetch->found_folder || head == ERR_NONE || head == ERR_NOT_FOUND || head == ERR_INVALID)
        return NULL;
    return &fetch->head.err;
}

static void record_probe(struct fetch *fetch) {
    struct known known = {.kind = fetch->found_folder ? NAME_FOLDER : NAME_ABSENT};
    const struct object *object = &fetch->head.head.object;
    if (!fetch->found_folder && fetch->head.err.code == ERR_NONE)
        known = (struct known){NAME_FILE, object->etag, object->size, object->mtime_ms, 0};
    if (fetch->found_link)
        known = (struct known){.kind = NAME_FILE, .etag = LINK_ETAG};
    known.at_us = fetch->asked_us;
    if (known.kind != NAME_ABSENT)
        fetch->folder->probe_hits++;
    struct fetcher *fetcher = fetch->fetcher;
    if (folder_name_is_news(fetcher->folders, fetch->folder, fetch->name, &known))
        fetcher->changed(fetcher, fetch->folder->prefix);
    const struct fact *fact = folder_fact(fetch->folder, fetch->name);
    if (!fact || fact->known.at_us < known.at_us)
        folder_add_fact(fetch->fetcher->folders, fetch->folder, fetch->name, &known);
}

/* Takes the page. */
static void record_page(const struct fetch *fetch, struct folder *folder, struct page *page) {
    struct fetcher *fetcher = fetch->fetcher;
    struct strings missing = {0};
    if (folder_is_news(fetcher->folders, folder, page, fetch->dated_us))
        fetcher->changed(fetcher, folder->prefix);
    folder_add_page(fetcher->folders, folder, page, fetch->dated_us,
                    fetcher_date(fetcher) - fetch->asked_us, &missing);
    for (size_t i = 0; i < missing.count; i++)
        fetcher->missing(fetcher, folder->prefix, missing.items[i]);
    strings_free(&missing);
}

static bool has_page_since(const struct folder *folder, int64_t at_us) {
    for (size_t i = 0; i < folder->span_count; i++)
        if (folder->spans[i]->at_us > at_us)
            return true;
    return false;
}

static void record_flat(struct fetch *fetch) {
    struct fetcher *fetcher = fetch->fetcher;
    struct flat *flat = &fetch->flat;
    bool pays = flat->ended || (flat->width > 0 && flat->count >= FEWEST_FOLDERS_PER_FLAT_PAGE);
    /* What was learnt since it was asked for corrects it, but only if that is still known. */
    fetch->spoiled |= fetcher->folders->evicted_us > fetch->dated_us;
    if (!pays || fetch->spoiled)
        fetch->folder->flat.futile_us = fetch->asked_us;
    if (!flat->ended)
        fetch->folder->flat.width = flat->width;
    fetch->folder->flat.whole = flat->ended && !*fetch->name;
    for (size_t i = 0; i < flat->count && !fetch->spoiled; i++) {
        struct flat_folder *found = &flat->folders[i];
        struct folder *folder = folders_get(fetcher->folders, found->prefix, strlen(found->prefix));
        if (has_page_since(folder, fetch->dated_us))
            continue;
        folder->browsed = true;
        folder->listed_ahead = folder != fetch->folder;
        record_page(fetch, folder, found->page);
        found->page = NULL;
    }
}

static void finish_if_answered(struct fetch *fetch) {
    if (fetch->listing || fetch->heading)
        return;
    struct fetcher *fetcher = fetch->fetcher;
    LIST_REMOVE(fetch, in_folder);
    LIST_REMOVE(fetch, in_fetcher);
    fetcher->running_ahead -= fetch->ahead;

    const struct err *failure = failure_of(fetch);
    if (fetch->kind == FETCH_FLAT) {
        LIST_REMOVE(fetch, in_flat);
        record_flat(fetch);
    } else if (failure) {
        fetch->failure = failure->code;
        if (failure->code != ERR_CANCELLED && !(fetch->guessed && fetch->ahead))
            log_warn("%s", failure->msg);
    } else {
        fetcher->silent_us = NEVER_US;
        if (fetch->kind == FETCH_PROBE)
            record_probe(fetch);
        else
            record_page(fetch, fetch->folder, fetch->page);
    }
    folders_trim(fetcher->folders, fetch->folder);
    fetch->finished = true;
    if (fetch->waiters > 0)
        pthread_cond_broadcast(&fetch->ended);
    else
        fetch_free(fetch);
}

static void on_listed(struct store_request *request);

static void submit_list(struct fetch *fetch) {
    bool resumes = fetch->kind != FETCH_PROBE && !fetch->token && *fetch->name;
    fetch->list = (struct store_request){
        .op = STORE_LIST,
        .priority = fetch->ahead ? STORE_AHEAD : STORE_WAITED,
        .key = fetch->listed_prefix,
        .list = {.by_folder = fetch->kind != FETCH_FLAT,
                 .start_after = resumes ? fetch->key : NULL,
                 .token = fetch->token,
                 .max_keys = fetch->kind == FETCH_PROBE ? 1 : 0},
        .done = on_listed,
        .context = fetch,
    };
    fetch->listing = true;
    struct store *store = fetch->fetcher->source->store;
    store->submit(store, &fetch->list);
}

/* Whether the listing settles the question. One that is empty but goes on does not. */
static bool read_listing(struct fetch *fetch, const struct listing *listing,
                         struct strings *warnings) {
    if (fetch->kind == FETCH_PROBE) {
        fetch->found_link = strings_contain(&listing->links, fetch->key);
        fetch->found_folder = listing->count + listing->folders.count + listing->skipped.count > 0;
        return fetch->found_folder || !listing->next;
    }
    bool is_root = strcmp(fetch->listed_prefix, fetch->fetcher->source->prefix) == 0;
    struct page_range range = {fetch->listed_prefix, fetch->name,
                               is_root ? fetch->fetcher->reserved : NULL};
    if (fetch->kind == FETCH_FLAT) {
        fetch->flat = flat_split(listing, &range, warnings);
        return true;
    }
    fetch->page = page_new(listing, &range, warnings);
    return fetch->page != NULL;
}

static void list_further(struct fetch *fetch, const char *token) {
    if (fetch->fetcher->stopped) {
        err_set(&fetch->list.err, ERR_CANCELLED, "the mount is ending");
    } else if (token && text_equal(token, fetch->token)) {
        err_set(&fetch->list.err, ERR_IO, "list %s: the store repeats one page",
                fetch->listed_prefix);
    } else {
        text_assign(&fetch->token, token);
        submit_list(fetch);
    }
}

static void on_listed(struct store_request *request) {
    struct fetch *fetch = request->context;
    struct fetcher *fetcher = fetch->fetcher;
    struct listing listing = request->list.page;
    struct strings warnings = {0};
    bool settled = request->err.code != ERR_NONE || read_listing(fetch, &listing, &warnings);

    lock_take(fetcher->lock);
    for (size_t i = 0; i < warnings.count; i++)
        warn_once(fetcher, warnings.items[i]);
    fetch->listing = false;
    if (!settled)
        list_further(fetch, listing.next);
    finish_if_answered(fetch);
    lock_release(fetcher->lock);
    strings_free(&warnings);
    listing_free(&listing);
}

static void on_head(struct store_request *request) {
    struct fetch *fetch = request->context;
    struct lock *lock = fetch->fetcher->lock;
    lock_take(lock);
    fetch->heading = false;
    if (fetch->head_goes_first && request->err.code == ERR_NOT_FOUND)
        list_further(fetch, NULL);
    finish_if_answered(fetch);
    lock_release(lock);
}

/* A new one has not been submitted yet: its `listed_prefix` is NULL. */
static struct fetch *find_or_add(struct fetcher *fetcher, const char *prefix, const char *name,
                                 enum fetch_kind kind) {
    struct folder *folder = folders_get(fetcher->folders, prefix, strlen(prefix));
    struct fetch *fetch;
    LIST_FOREACH (fetch, &folder->fetches, in_folder) {
        if (fetch->kind == kind && strcmp(fetch->name, name) == 0)
            return fetch;
    }
    fetch = xcalloc(1, sizeof *fetch);
    fetch->fetcher = fetcher;
    fetch->folder = folder;
    fetch->kind = kind;
    fetch->name = xstrdup(name);
    fetch->key = xasprintf("%s%s", prefix, name);
    fetch->asked_us = fetch->dated_us = fetcher_date(fetcher);
    pthread_cond_init(&fetch->ended, NULL);
    LIST_INSERT_HEAD(&folder->fetches, fetch, in_folder);
    LIST_INSERT_HEAD(&fetcher->running, fetch, in_fetcher);
    return fetch;
}

struct fetch *fetch_page(struct fetcher *fetcher, const char *prefix, const char *after,
                         const struct bookmark *bookmark, enum store_priority priority) {
    if (fetcher->stopped)
        return NULL;
    struct fetch *fetch = find_or_add(fetcher, prefix, after, FETCH_PAGE);
    if (!fetch->listed_prefix) {
        fetch->listed_prefix = xstrdup(prefix);
        if (bookmark && bookmark->token && bookmark->at_us > fetch->folder->settled_us &&
            bookmark->at_us > fetch->folder->doubted_us) {
            fetch->token = xstrdup(bookmark->token);
            fetch->dated_us = bookmark->at_us;
        }
        fetch->ahead = priority != STORE_WAITED;
        fetcher->running_ahead += fetch->ahead;
        submit_list(fetch);
    } else if (fetch->ahead && priority == STORE_WAITED) {
        fetch->ahead = false;
        fetcher->running_ahead--;
        fetcher->source->store->hurry(fetcher->source->store, &fetch->list);
    }
    return fetch;
}

void fetch_guessed_page(struct fetcher *fetcher, const char *prefix) {
    struct fetch *fetch = fetch_page(fetcher, prefix, "", NULL, STORE_AHEAD);
    if (fetch)
        fetch->guessed = true;
}

struct fetch *fetch_name(struct fetcher *fetcher, const char *prefix, const char *name,
                         bool was_file) {
    if (fetcher->stopped)
        return NULL;
    struct fetch *fetch = find_or_add(fetcher, prefix, name, FETCH_PROBE);
    if (fetch->listed_prefix)
        return fetch;
    fetch->listed_prefix = xasprintf("%s/", fetch->key);
    fetch->head = (struct store_request){
        .op = STORE_HEAD, .key = fetch->key, .done = on_head, .context = fetch};
    fetch->heading = true;
    fetcher->source->store->submit(fetcher->source->store, &fetch->head);
    fetch->head_goes_first = was_file;
    if (!was_file)
        submit_list(fetch);
    return fetch;
}

struct fetch *fetch_flat(struct fetcher *fetcher, const char *prefix, const char *from) {
    if (fetcher->stopped)
        return NULL;
    /* Without its '/', a folder's name sorts just before its keys. */
    char *after = xstrndup(from, strcspn(from, "/"));
    struct fetch *fetch = find_or_add(fetcher, prefix, after, FETCH_FLAT);
    free(after);
    if (!fetch->listed_prefix) {
        fetch->listed_prefix = xstrdup(prefix);
        fetch->folder->flat.walked = false;
        LIST_INSERT_HEAD(&fetcher->running_flat, fetch, in_flat);
        submit_list(fetch);
    }
    return fetch;
}

struct fetch *fetch_find_flat(const struct fetcher *fetcher, const char *prefix) {
    struct fetch *fetch;
    LIST_FOREACH (fetch, &fetcher->running_flat, in_flat) {
        if (!fetch->spoiled && text_starts_with(prefix, fetch->listed_prefix) &&
            strcmp(prefix, fetch->key) >= 0)
            break;
    }
    return fetch;
}

void fetcher_spoil_flat(struct fetcher *fetcher, const char *key) {
    struct fetch *fetch;
    fetcher->spoiled_us = fetcher_date(fetcher);
    LIST_FOREACH (fetch, &fetcher->running_flat, in_flat) {
        fetch->spoiled |= text_starts_with(key, fetch->listed_prefix) ||
                          text_starts_with(fetch->listed_prefix, key);
    }
}

bool fetch_is_listing(const struct folder *folder) {
    const struct fetch *fetch;
    LIST_FOREACH (fetch, &folder->fetches, in_folder) {
        if (fetch->kind == FETCH_PAGE)
            return true;
    }
    return false;
}

bool fetch_is_probing(const struct folder *folder, const char *name) {
    const struct fetch *fetch;
    LIST_FOREACH (fetch, &folder->fetches, in_folder) {
        if (fetch->kind == FETCH_PROBE && strcmp(fetch->name, name) == 0)
            return true;
    }
    return false;
}

static int give_up(struct fetcher *fetcher, struct ask *ask) {
    fetcher->silent_us = fetcher_date(fetcher);
    ask->store_is_silent = true;
    return 0;
}

static bool is_overdue(const struct fetch *fetch) {
    int64_t now_us = fetcher_date(fetch->fetcher);
    bool in_outage = now_us - fetch->fetcher->silent_us < OUTAGE_MEMORY_US;
    return now_us - fetch->asked_us > (in_outage ? OUTAGE_PATIENCE_US : PATIENCE_US);
}

static int outcome_of(const struct fetch *fetch, struct ask *ask, bool has_old_answer) {
    if (fetch->failure == ERR_NONE)
        return 0;
    if (fetch->failure == ERR_DENIED)
        return EACCES;
    bool outage = err_may_pass(fetch->failure);
    if (outage && has_old_answer)
        return give_up(fetch->fetcher, ask);
    /* Whoever joined a fetch late has not had the whole time-out yet. */
    return outage && fetch->asked_us < ask->at_us ? 0 : EIO;
}

static void stop_waiting(struct fetch *fetch) {
    if (--fetch->waiters == 0 && fetch->finished)
        fetch_free(fetch);
}

int fetch_wait(struct fetch *fetch, struct ask *ask, bool has_old_answer) {
    if (!fetch)
        return EIO;
    int result;
    fetch->waiters++;
    for (;;) {
        if (fetch->finished)
            result = outcome_of(fetch, ask, has_old_answer);
        else if (has_old_answer && is_overdue(fetch))
            result = give_up(fetch->fetcher, ask);
        else if (!ask->may_wait)
            result = MUST_WAIT;
        else if (ask->abandoned)
            result = EINTR;
        else {
            lock_wait_us(&fetch->ended, fetch->fetcher->lock, ASK_POLL_US);
            continue;
        }
        break;
    }
    ask->tried_flat |= fetch->kind == FETCH_FLAT && result == 0;
    stop_waiting(fetch);
    return result;
}

void fetcher_stop(struct fetcher *fetcher) {
    struct store *store = fetcher->source->store;
    fetcher->stopped = true;
    struct fetch *fetch;
    LIST_FOREACH (fetch, &fetcher->running, in_fetcher) {
        if (fetch->listing)
            store->cancel(store, &fetch->list);
        if (fetch->heading)
            store->cancel(store, &fetch->head);
    }
    while ((fetch = LIST_FIRST(&fetcher->running))) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misreads the list macros */
        fetch->waiters++;
        while (!fetch->finished)
            lock_wait(&fetch->ended, fetcher->lock);
        stop_waiting(fetch);
    }
}
