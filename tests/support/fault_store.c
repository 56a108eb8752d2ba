#include "tests/support/fault_store.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 512, PACED_BYTES = 128 << 10, PATIENCE_US = 20 * 1000 * 1000 };

struct rule {
    struct fault fault;
    unsigned seen;
};

struct fault_store {
    struct store base, *inner;
    struct pool *threads;
    pthread_mutex_t lock; /* for all below, and each request's `state` */
    pthread_cond_t changed;
    struct rule *rules;
    size_t rule_count;
    unsigned held, releases, active;
    uint64_t counts[STORE_VERSIONING + 1], bytes_down;
    bool closing;
};

/* A request on its way through. */
struct passage {
    struct store_request copy, *request;
    struct fault_store *store;
    struct fault fault;
    unsigned releases_before;
    bool forwarded, cancelled;
    uint64_t delivered;
};

static void wait_for_change(struct fault_store *store, int64_t us) {
    struct timespec deadline = steady_deadline(us);
    pthread_cond_clockwait(&store->changed, &store->lock, CLOCK_MONOTONIC, &deadline);
}

static int64_t now_us(void) {
    return clock_system()->steady_us(clock_system());
}

static bool key_matches(const struct fault *fault, const char *key) {
    return !fault->key_has || (key && strstr(key, fault->key_has));
}

static bool matches(const struct fault *fault, const struct store_request *request) {
    if (fault->ops && !(fault->ops & FAULT_OP(request->op)))
        return false;
    for (size_t i = 0; request->op == STORE_DELETE && i < request->remove.count; i++)
        if (key_matches(fault, request->remove.items[i].key))
            return true;
    return key_matches(fault, request->key);
}

static struct fault choose_fault(struct fault_store *store, const struct store_request *request) {
    for (size_t i = 0; i < store->rule_count; i++) {
        struct rule *rule = &store->rules[i];
        if (matches(&rule->fault, request) && ++rule->seen > rule->fault.skip &&
            (!rule->fault.times || rule->seen - rule->fault.skip <= rule->fault.times))
            return rule->fault;
    }
    return (struct fault){0};
}

static void finish(struct passage *passage, enum err_code injected) {
    struct fault_store *store = passage->store;
    struct store_request *request = passage->request;
    pthread_mutex_lock(&store->lock);
    request->state = NULL;
    pthread_mutex_unlock(&store->lock);
    store_request_move_results(request, &passage->copy);
    if (injected != ERR_NONE) {
        store_request_discard(request);
        store_request_fail(request, &(struct err){.code = injected, .msg = "injected fault"});
    }
    free(passage);
    request->done(request);
    pthread_mutex_lock(&store->lock);
    store->active--;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

static void pass_bytes(struct store_request *copy, const void *bytes, size_t length) {
    struct passage *passage = copy->context;
    if (passage->fault.error && length > passage->fault.cut_after - passage->delivered)
        length = passage->fault.cut_after - passage->delivered;
    if (length == 0)
        return;
    passage->delivered += length;
    pthread_mutex_lock(&passage->store->lock);
    passage->store->bytes_down += length;
    pthread_mutex_unlock(&passage->store->lock);
    passage->request->get.object = copy->get.object;
    int64_t pace_ms = passage->fault.pace_ms;
    for (size_t done = 0, step; done < length; done += step) {
        step = pace_ms && length - done > PACED_BYTES ? PACED_BYTES : length - done;
        if (done > 0)
            clock_system()->sleep_ms(clock_system(), pace_ms);
        passage->request->get.sink(passage->request, (const char *)bytes + done, step);
    }
}

/* Leaves the keys that are to fail out of the request that the store gets. */
static void withhold_keys(struct passage *passage) {
    const struct store_request *request = passage->request;
    struct store_request *copy = &passage->copy;
    copy->remove.items = xcalloc(request->remove.count + 1, sizeof *copy->remove.items);
    copy->remove.count = 0;
    for (size_t i = 0; i < request->remove.count; i++)
        if (!key_matches(&passage->fault, request->remove.items[i].key))
            copy->remove.items[copy->remove.count++] = request->remove.items[i];
}

static void merge_keys(struct passage *passage) {
    const struct store_deletion *passed = passage->copy.remove.items;
    for (size_t i = 0; i < passage->request->remove.count; i++) {
        struct store_deletion *item = &passage->request->remove.items[i];
        if (key_matches(&passage->fault, item->key)) {
            item->result = passage->fault.error;
            snprintf(item->reason, sizeof item->reason, "injected fault");
        } else {
            *item = *passed++;
        }
    }
    free(passage->copy.remove.items);
}

static void pass_reply(struct store_request *copy) {
    struct passage *passage = copy->context;
    if (passage->fault.per_key)
        merge_keys(passage);
    finish(passage, passage->fault.per_key ? ERR_NONE : passage->fault.error);
}

/* Under the lock. */
static void forward(struct passage *passage) {
    if (passage->fault.per_key)
        withhold_keys(passage);
    passage->forwarded = true;
    passage->store->inner->submit(passage->store->inner, &passage->copy);
}

/* Under the lock. False if the request was cancelled. */
static bool wait_as_told(struct passage *passage) {
    struct fault_store *store = passage->store;
    if (passage->fault.hold) {
        while (store->releases == passage->releases_before && !passage->cancelled)
            pthread_cond_wait(&store->changed, &store->lock);
        if (store->releases == passage->releases_before)
            store->held--;
    }
    int64_t due = now_us() + passage->fault.delay_ms * 1000;
    for (int64_t left; !passage->cancelled && !store->closing && (left = due - now_us()) > 0;)
        wait_for_change(store, left);
    return !passage->cancelled && !store->closing;
}

static void apply_fault(void *argument) {
    struct passage *passage = argument;
    struct fault_store *store = passage->store;
    const struct fault *fault = &passage->fault;
    pthread_mutex_lock(&store->lock);
    bool alive = wait_as_told(passage);
    pthread_mutex_unlock(&store->lock);
    if (alive && fault->before)
        fault->before(fault->context, passage->request);
    if (!alive || (fault->error && !fault->lose_reply && !fault->cut_after && !fault->per_key)) {
        finish(passage, alive ? fault->error : ERR_CANCELLED);
        return;
    }
    pthread_mutex_lock(&store->lock);
    forward(passage);
    pthread_mutex_unlock(&store->lock);
}

static void fault_submit(struct store *self, struct store_request *request) {
    struct fault_store *store = (struct fault_store *)self;
    struct passage *passage = xmalloc(sizeof *passage);
    *passage = (struct passage){.copy = *request, .request = request, .store = store};
    passage->copy.done = pass_reply;
    passage->copy.context = passage;
    passage->copy.state = NULL;
    if (request->op == STORE_GET)
        passage->copy.get.sink = pass_bytes;

    pthread_mutex_lock(&store->lock);
    request->state = passage;
    store->active++;
    store->counts[request->op]++;
    struct fault fault = choose_fault(store, request);
    fault.per_key = fault.per_key && request->op == STORE_DELETE;
    passage->fault = fault;
    passage->releases_before = store->releases;
    store->held += fault.hold;
    if (fault.hold || fault.delay_ms || fault.before || fault.error || store->closing)
        pool_submit(store->threads, apply_fault, passage);
    else
        forward(passage);
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

static void fault_cancel(struct store *self, struct store_request *request) {
    struct fault_store *store = (struct fault_store *)self;
    pthread_mutex_lock(&store->lock);
    struct passage *passage = request->state;
    if (passage && passage->forwarded)
        store->inner->cancel(store->inner, &passage->copy);
    else if (passage)
        passage->cancelled = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

static void fault_hurry(struct store *self, struct store_request *request) {
    struct fault_store *store = (struct fault_store *)self;
    pthread_mutex_lock(&store->lock);
    struct passage *passage = request->state;
    if (passage && passage->forwarded)
        store->inner->hurry(store->inner, &passage->copy);
    else if (passage)
        passage->copy.priority = STORE_WAITED;
    pthread_mutex_unlock(&store->lock);
}

static int64_t fault_now_ms(struct store *self) {
    struct store *inner = fault_store_inner(self);
    return inner->now_ms(inner);
}

static void fault_stats(struct store *self, struct store_stats *out) {
    struct store *inner = fault_store_inner(self);
    inner->stats(inner, out);
}

static void fault_close(struct store *self) {
    struct fault_store *store = (struct fault_store *)self;
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_mutex_unlock(&store->lock);
    fault_store_clear(self);
    pool_drain(store->threads);
    store->inner->close(store->inner);
    pool_free(store->threads);
    free(store);
}

struct store *fault_store_wrap(struct store *inner) {
    struct fault_store *store = xmalloc(sizeof *store);
    *store = (struct fault_store){
        .base = {.url = inner->url,
                 .identity = inner->identity,
                 .caps = inner->caps,
                 .submit = fault_submit,
                 .cancel = fault_cancel,
                 .hurry = fault_hurry,
                 .now_ms = fault_now_ms,
                 .stats = fault_stats,
                 .close = fault_close},
        .inner = inner,
        .threads = pool_new("fault-store", MAX_THREADS),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    return &store->base;
}

struct store *fault_store_inner(struct store *store) {
    return ((struct fault_store *)store)->inner;
}

static struct fault_store *lock(struct store *self) {
    struct fault_store *store = (struct fault_store *)self;
    pthread_mutex_lock(&store->lock);
    return store;
}

static void unlock(struct fault_store *store) {
    pthread_mutex_unlock(&store->lock);
}

void fault_store_add(struct store *store, struct fault fault) {
    struct fault_store *locked = lock(store);
    ARRAY_ADD(locked->rules, locked->rule_count)->fault = fault;
    unlock(locked);
}

void fault_store_clear(struct store *store) {
    struct fault_store *locked = lock(store);
    free(locked->rules);
    locked->rules = NULL;
    locked->rule_count = 0;
    unlock(locked);
    fault_store_release(store);
}

void fault_store_release(struct store *store) {
    struct fault_store *locked = lock(store);
    locked->releases++;
    locked->held = 0;
    pthread_cond_broadcast(&locked->changed);
    unlock(locked);
}

static bool wait_for(struct store *store, unsigned min_held, unsigned max_active) {
    struct fault_store *locked = lock(store);
    int64_t due = now_us() + PATIENCE_US;
    bool reached;
    while (!(reached = locked->held >= min_held && locked->active <= max_active) && now_us() < due)
        wait_for_change(locked, due - now_us());
    unlock(locked);
    return reached;
}

bool fault_store_wait_held(struct store *store, unsigned count) {
    return wait_for(store, count, ~0U);
}

bool fault_store_wait_idle(struct store *store) {
    return wait_for(store, 0, 0);
}

uint64_t fault_store_count(struct store *store, unsigned ops) {
    struct fault_store *locked = lock(store);
    uint64_t total = 0;
    for (unsigned op = 0; op < COUNT_OF(locked->counts); op++)
        if (!ops || (ops & FAULT_OP(op)))
            total += locked->counts[op];
    unlock(locked);
    return total;
}

uint64_t fault_store_bytes_down(struct store *store) {
    struct fault_store *locked = lock(store);
    uint64_t bytes = locked->bytes_down;
    unlock(locked);
    return bytes;
}

void fault_store_reset_counts(struct store *store) {
    struct fault_store *locked = lock(store);
    memset(locked->counts, 0, sizeof locked->counts);
    locked->bytes_down = 0;
    unlock(locked);
}
