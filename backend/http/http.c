/* Shares the exchanges among loops. One thread cannot receive as fast as a store sends, and a short
 * exchange on a loop that is busy with long ones waits for each of them at every step. So the first
 * loop has the short ones, and the others share the long. */
#include "backend/http/http.h"

#include "backend/http/loop.h"
#include "base/mem.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

enum { MOST_LONG_LOOPS = 4, LONGEST_SHORT_EXCHANGE = 384 << 10 };

struct http {
    struct transfer_settings settings;
    struct loop *loops[1 + MOST_LONG_LOOPS];
    size_t loop_count;
};

int http_open(struct http **out, const char *ca_bundle, struct clock *clock, struct err *err) {
    struct http *http = xcalloc(1, sizeof *http);
    http->settings.clock = clock;
    http->settings.ca_bundle = xstrdup(ca_bundle);
    size_t wanted = 1 + (size_t)MIN(get_nprocs(), MOST_LONG_LOOPS);
    for (; http->loop_count < wanted; http->loop_count++) {
        if (loop_open(&http->loops[http->loop_count], &http->settings, err) < 0) {
            http_close(http);
            return -1;
        }
    }
    *out = http;
    return 0;
}

static struct loop *choose_loop(const struct http *http, const struct http_exchange *exchange) {
    if (exchange->expected + exchange->body.length <= LONGEST_SHORT_EXCHANGE)
        return http->loops[0];
    struct loop *idlest = http->loops[1];
    for (size_t i = 2; i < http->loop_count; i++)
        if (loop_load(http->loops[i]) < loop_load(idlest))
            idlest = http->loops[i];
    return idlest;
}

void http_start(struct http *http, struct http_exchange *exchange) {
    exchange->err.code = ERR_NONE;
    exchange->reply.status = 0;
    buf_truncate(&exchange->reply.headers, 0);
    buf_truncate(&exchange->reply.body, 0);
    loop_start(choose_loop(http, exchange), exchange);
}

void http_cancel(struct http *http, struct http_exchange *exchange) {
    exchange->cancelled = true;
    for (size_t i = 0; i < http->loop_count; i++)
        loop_end_cancelled(http->loops[i]);
}

void http_cancel_all(struct http *http) {
    for (size_t i = 0; i < http->loop_count; i++)
        loop_cancel_all(http->loops[i]);
}

static void wake_caller(struct http_exchange *exchange) {
    sem_post(exchange->context);
}

int http_run(struct http *http, struct http_exchange *exchange, struct err *err) {
    sem_t ended;
    sem_init(&ended, 0, 0);
    exchange->done = wake_caller;
    exchange->context = &ended;
    http_start(http, exchange);
    while (sem_wait(&ended) < 0)
        continue;
    sem_destroy(&ended);
    exchange->context = NULL;
    if (exchange->err.code == ERR_NONE)
        return 0;
    *err = exchange->err;
    return -1;
}

void http_exchange_free(struct http_exchange *exchange) {
    strings_free(&exchange->headers);
    buf_free(&exchange->reply.headers);
    buf_free(&exchange->reply.body);
}

void http_stats(struct http *http, struct store_stats *out) {
    out->requests = http->settings.requests;
    out->bytes_down = http->settings.bytes_down;
    out->bytes_up = http->settings.bytes_up;
}

void http_close(struct http *http) {
    if (!http)
        return;
    for (size_t i = 0; i < http->loop_count; i++)
        loop_stop(http->loops[i]);
    /* Not before: one loop's thread may still be waking another, for an exchange that is over. */
    for (size_t i = 0; i < http->loop_count; i++)
        loop_free(http->loops[i]);
    free(http->settings.ca_bundle);
    free(http);
}
