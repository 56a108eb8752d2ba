/* The loop: libcurl's multi interface on epoll, so an event costs the same however many
 * connections are open. */
#include "backend/http/transfer.h"

#include "base/mem.h"
#include "base/pool.h"
#include "base/units.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

enum { KEPT_CONNECTIONS = 128, EVENTS_AT_ONCE = 64, INSPECT_EVERY_MS = 100 };

struct http {
    struct transfer_settings settings;
    pthread_t thread;
    int epoll, wake;
    _Atomic(struct http_exchange *) inbox; /* newest first */
    atomic_bool woken, has_cancelled, all_cancelled, closing;

    /* The thread's own. */
    CURLM *multi;
    struct transfer *running, *spare;
    int64_t curl_due_us; /* -1: libcurl has no timer */
    int64_t inspected_us;
};

static int64_t now_us(const struct http *http) {
    return http->settings.clock->steady_us(http->settings.clock);
}

static void wake(struct http *http) {
    if (!atomic_exchange(&http->woken, true))
        eventfd_write(http->wake, 1);
}

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *socket_context) {
    (void)easy, (void)socket_context;
    struct http *http = context;
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
        .data.fd = fd,
    };
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(http->epoll, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(http->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        epoll_ctl(http->epoll, EPOLL_CTL_MOD, fd, &event);
    return 0;
}

static int on_timer(CURLM *multi, long ms, void *context) {
    (void)multi;
    struct http *http = context;
    http->curl_due_us = ms < 0 ? -1 : now_us(http) + ms * 1000;
    return 0;
}

static void finish(struct http *http, struct transfer *transfer, CURLcode result) {
    struct http_exchange *exchange = transfer->exchange;
    curl_multi_remove_handle(http->multi, transfer->easy);
    transfer_end(transfer, result);
    DL_DELETE(http->running, transfer);
    LL_PREPEND(http->spare, transfer);
    exchange->done(exchange);
}

static void begin(struct http *http, struct http_exchange *exchange) {
    if (exchange->cancelled || http->all_cancelled) {
        err_set(&exchange->err, ERR_CANCELLED, "cancelled");
        exchange->done(exchange);
        return;
    }
    struct transfer *transfer = http->spare;
    if (transfer)
        http->spare = transfer->next;
    else
        transfer = transfer_new(&http->settings);
    transfer_begin(transfer, exchange);
    DL_APPEND(http->running, transfer);
    if (curl_multi_add_handle(http->multi, transfer->easy) != CURLM_OK)
        finish(http, transfer, CURLE_FAILED_INIT);
}

static void begin_new_exchanges(struct http *http) {
    struct http_exchange *newest = atomic_exchange(&http->inbox, NULL), *oldest = NULL;
    struct http_exchange *exchange, *following;
    LL_FOREACH_SAFE (newest, exchange, following) {
        LL_PREPEND(oldest, exchange);
    }
    LL_FOREACH_SAFE (oldest, exchange, following) {
        begin(http, exchange);
    }
}

/* Ends the transfers that were cancelled or have stalled. */
static void inspect_transfers(struct http *http) {
    int64_t now = now_us(http);
    if (!atomic_exchange(&http->has_cancelled, false) &&
        now - http->inspected_us < INSPECT_EVERY_MS * INT64_C(1000))
        return;
    http->inspected_us = now;
    struct transfer *transfer, *following;
    DL_FOREACH_SAFE (http->running, transfer, following) {
        struct http_exchange *exchange = transfer->exchange;
        if (transfer->moved)
            transfer->moved_us = now;
        transfer->moved = false;
        if (exchange->cancelled || http->all_cancelled)
            err_set(&exchange->err, ERR_CANCELLED, "cancelled");
        else if ((now - transfer->moved_us) / 1000 >= exchange->stall_ms)
            err_set(&exchange->err, ERR_TRANSIENT, "no answer for %s",
                    format_duration(exchange->stall_ms).text);
        else
            continue;
        finish(http, transfer, CURLE_ABORTED_BY_CALLBACK);
    }
}

static void drive(struct http *http, curl_socket_t fd, int events) {
    int count;
    curl_multi_socket_action(http->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        finish(http, (struct transfer *)transfer, message->data.result);
    }
}

static int wait_ms(const struct http *http) {
    if (http->inbox || http->has_cancelled)
        return 0;
    if (http->curl_due_us < 0)
        return http->running ? INSPECT_EVERY_MS : -1;
    int64_t ms = (http->curl_due_us - now_us(http) + 999) / 1000;
    return ms < 0 ? 0 : ms < INSPECT_EVERY_MS ? (int)ms : INSPECT_EVERY_MS;
}

static void handle_events(struct http *http) {
    struct epoll_event events[EVENTS_AT_ONCE];
    /* While `woken` is set, the loop is sure to look at the inbox again, and nobody need write. */
    http->woken = false;
    int count = epoll_wait(http->epoll, events, EVENTS_AT_ONCE, http->closing ? 0 : wait_ms(http));
    http->woken = true;
    for (int i = 0; i < count; i++) {
        uint32_t ready = events[i].events;
        eventfd_t ignored;
        if (events[i].data.fd == http->wake)
            eventfd_read(http->wake, &ignored);
        else
            drive(http, events[i].data.fd,
                  (ready & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
                      (ready & EPOLLOUT ? CURL_CSELECT_OUT : 0));
    }
}

static void *run_loop(void *argument) {
    struct http *http = argument;
    while (!http->closing) {
        handle_events(http);
        begin_new_exchanges(http);
        if (http->curl_due_us >= 0 && http->curl_due_us <= now_us(http)) {
            http->curl_due_us = -1;
            drive(http, CURL_SOCKET_TIMEOUT, 0);
        }
        inspect_transfers(http);
    }
    /* Here, because closing a TLS connection can raise SIGPIPE, which this thread blocks. */
    struct transfer *transfer, *following;
    LL_FOREACH_SAFE (http->spare, transfer, following) {
        transfer_free(transfer);
    }
    curl_multi_cleanup(http->multi);
    return NULL;
}

static void free_client(struct http *http) {
    if (http->epoll >= 0)
        close(http->epoll);
    if (http->wake >= 0)
        close(http->wake);
    free(http->settings.ca_bundle);
    free(http);
}

int http_open(struct http **out, const char *ca_bundle, struct clock *clock, struct err *err) {
    struct http *http = xcalloc(1, sizeof *http);
    http->settings.clock = clock;
    http->settings.ca_bundle = xstrdup(ca_bundle);
    http->curl_due_us = -1;
    http->epoll = epoll_create1(EPOLL_CLOEXEC);
    http->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = http->wake};
    if (http->epoll < 0 || http->wake < 0 ||
        epoll_ctl(http->epoll, EPOLL_CTL_ADD, http->wake, &event) < 0 ||
        curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(http->multi = curl_multi_init())) {
        err_sys(err, errno, "cannot start the HTTP client");
        free_client(http);
        return -1;
    }
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    curl_multi_setopt(http->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    http->thread = thread_start("http", run_loop, http);
    *out = http;
    return 0;
}

void http_start(struct http *http, struct http_exchange *exchange) {
    exchange->err.code = ERR_NONE;
    exchange->reply.status = 0;
    buf_truncate(&exchange->reply.headers, 0);
    buf_truncate(&exchange->reply.body, 0);
    struct http_exchange *newest = http->inbox;
    do
        exchange->next = newest;
    while (!atomic_compare_exchange_weak(&http->inbox, &newest, exchange));
    wake(http);
}

void http_cancel(struct http *http, struct http_exchange *exchange) {
    exchange->cancelled = true;
    http->has_cancelled = true;
    wake(http);
}

void http_cancel_all(struct http *http) {
    http->all_cancelled = true;
    http->has_cancelled = true;
    wake(http);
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
    http->closing = true;
    wake(http);
    pthread_join(http->thread, NULL);
    free_client(http);
}
