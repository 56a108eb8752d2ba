#include "tests/gc/simulation/connection.h"

#include "backend/s3/s3.h"
#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/checks.h"
#include "tests/gc/simulation/model.h"

#include <stdio.h>

enum { MAX_REQUESTS = 5000 }; /* of one pass */

static int64_t host_now_ms(struct clock *clock) {
    const struct sim_host *host = CONTAINER_OF(clock, struct sim_host, clock);
    return host->sim->now_ms + host->skew_ms;
}

static int64_t host_steady_us(struct clock *clock) {
    return CONTAINER_OF(clock, struct sim_host, clock)->sim->now_ms * 1000;
}

static void host_sleep_ms(struct clock *clock, int64_t ms) {
    CONTAINER_OF(clock, struct sim_host, clock)->sim->now_ms += ms;
}

static const char *name_of(enum store_op op) {
    static const char *const names[] = {
        [STORE_LIST] = "LIST", [STORE_HEAD] = "HEAD",    [STORE_GET] = "GET",
        [STORE_PUT] = "PUT",   [STORE_COPY] = "COPY to", [STORE_DELETE] = "DELETE"};
    return op < COUNT_OF(names) ? names[op] : "a question about the bucket";
}

static const char *key_of(const struct store_request *request) {
    return request->op == STORE_DELETE ? request->remove.items[0].key : request->key;
}

/* As with S3's policies, a listing from above a forbidden folder still shows its keys. */
static bool is_forbidden(const struct sim *sim, const struct store_request *request) {
    const struct sim_table *table = sim_table_above(sim, key_of(request));
    if (!table || table->access == SIM_READABLE)
        return false;
    return request->op == STORE_GET || request->op == STORE_HEAD ||
           (request->op == STORE_LIST && table->access == SIM_NO_LISTING);
}

static void delete_keys(struct sim *sim, struct store_request *request) {
    for (size_t i = 0; i < request->remove.count; i++) {
        struct store_deletion *item = &request->remove.items[i];
        item->result = ERR_NONE;
        if (sim_one_in(sim, sim->pass->fault_odds)) {
            sim->pass->troubled = true;
            item->result = sim_one_in(sim, 2) ? ERR_TRANSIENT : ERR_DENIED;
            snprintf(item->reason, sizeof item->reason, "a simulated fault");
        }
        const struct sim_object *object = sim_bucket_find(&sim->bucket, item->key);
        if (item->result == ERR_NONE && sim->bucket.conditional_deletes && item->if_match &&
            object && !text_equal(item->if_match, object->object.etag))
            item->result = ERR_STALE;
        if (sim->verbose || !strstr(item->key, "_tarn/lease"))
            sim_tell(sim, "%s %s", item->result ? "fails to delete" : "deletes", item->key);
        if (item->result == ERR_NONE) {
            sim_check_delete(sim, item->key);
            sim_bucket_remove(&sim->bucket, item->key);
        }
    }
}

static void serve(struct sim *sim, struct store_request *request) {
    if (request->op == STORE_DELETE) {
        delete_keys(sim, request);
        return;
    }
    bool writes = request->op == STORE_PUT || request->op == STORE_COPY;
    const struct sim_object *before = writes ? sim_bucket_find(&sim->bucket, request->key) : NULL;
    const struct sim_file *lost = before ? before->file : NULL;
    sim_bucket_serve(&sim->bucket, request, sim->now_ms);
    if (writes && request->err.code == ERR_NONE)
        sim_check_write(sim, request, lost);
}

static void fail_request(struct store_request *request, enum err_code code, const char *why) {
    struct err cause;
    err_set(&cause, code, "%s", why);
    store_request_discard(request);
    store_request_fail(request, &cause);
}

/* A 403 on a listing means a folder that is skipped on purpose, so none comes by chance. */
static void serve_badly(struct sim *sim, struct store_request *request) {
    static const enum err_code codes[] = {ERR_TRANSIENT, ERR_THROTTLED, ERR_IO, ERR_DENIED};
    enum err_code code = codes[sim_below(sim, COUNT_OF(codes) - (request->op == STORE_LIST))];
    bool reply_lost = code == ERR_TRANSIENT;
    sim->pass->troubled = true;
    sim_tell(sim, "%s %s %s", name_of(request->op), key_of(request),
             reply_lost           ? "loses its reply"
             : code == ERR_DENIED ? "is denied"
                                  : "fails");
    if (reply_lost)
        serve(sim, request);
    fail_request(request, code, "a simulated fault");
}

/* What happens just before a write or a delete matters most. */
static unsigned odds_for(const struct store_request *request, unsigned odds) {
    bool changes = request->op == STORE_DELETE || request->op == STORE_COPY ||
                   (request->op == STORE_PUT && !strstr(request->key, "_tarn/"));
    return changes && odds > 0 ? 2 + odds / 12 : odds;
}

static void answer(struct sim_host *host, struct store_request *request) {
    struct sim *sim = host->sim;
    struct sim_pass *pass = sim->pass;
    if (pass->killed) {
        fail_request(request, ERR_IO, "the process was killed");
        return;
    }
    sim->counts.requests++;
    if (++pass->requests == MAX_REQUESTS) {
        sim_fail(sim, "the pass has made %d requests, and is not done", MAX_REQUESTS);
        pass->killed = true;
    }
    sim->now_ms += 1 + sim_below(sim, 20);
    if (sim_one_in(sim, odds_for(request, pass->meddle_odds)))
        sim->meddle(sim);
    if (sim->verbose && request->op != STORE_DELETE)
        sim_tell(sim, "  %s %s", name_of(request->op), key_of(request));
    host->has_reply = true;
    if (is_forbidden(sim, request))
        fail_request(request, ERR_DENIED, "access denied");
    else if (sim_one_in(sim, odds_for(request, pass->fault_odds)))
        serve_badly(sim, request);
    else
        serve(sim, request);
    if (sim_one_in(sim, odds_for(request, pass->kill_odds))) {
        sim_tell(sim, "is killed after %s %s", name_of(request->op), key_of(request));
        pass->killed = pass->troubled = true;
        sim->counts.kills++;
        fail_request(request, ERR_IO, "the process was killed");
    }
}

static void submit(struct store *store, struct store_request *request) {
    request->err.code = ERR_NONE;
    answer(CONTAINER_OF(store, struct sim_host, store), request);
    request->done(request);
}

static int64_t store_now_ms(struct store *store) {
    const struct sim_host *host = CONTAINER_OF(store, struct sim_host, store);
    return host->has_reply ? host->sim->now_ms + host->reply_skew_ms : 0;
}

static void give_stats(struct store *store, struct store_stats *out) {
    const struct sim_host *host = CONTAINER_OF(store, struct sim_host, store);
    *out = (struct store_stats){.requests = host->sim->counts.requests};
}

void sim_connect(struct sim_host *host) {
    host->clock = (struct clock){host_now_ms, host_steady_us, host_sleep_ms};
    host->store = (struct store){.url = SIM_URL,
                                 .identity = SIM_URL " in memory",
                                 .caps = S3_CAPS,
                                 .submit = submit,
                                 .cancel = store_never_queues,
                                 .hurry = store_never_queues,
                                 .now_ms = store_now_ms,
                                 .stats = give_stats};
}
