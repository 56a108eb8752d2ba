/* What every exchange with S3 goes through: signing, the store's clock, and redirects. */
#include "backend/s3/call.h"

#include "backend/aws/sigv4.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/units.h"

#include <curl/curl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define DEFAULT_STALL_MS (2 * MINUTE_MS)
#define NOTABLE_SKEW_MS (4 * MINUTE_MS)

enum { MAX_RESENDS = 3, LONGEST_INLINE_REPLY = 16 << 10 };

int s3_send(struct s3_call *call, const char *method, const char *key, s3_step next) {
    call->exchange.method = method;
    call->exchange.body = (struct store_body){.bytes = ""};
    call->exchange.sink = NULL;
    call->key = key;
    call->step = next;
    call->resends = 0;
    buf_truncate(&call->query, 0);
    buf_truncate(&call->document, 0);
    strings_free(&call->headers);
    return S3_SENDING;
}

void s3_add_header(struct s3_call *call, const char *fmt, ...) {
    char *header;
    va_list args;
    va_start(args, fmt);
    if (vasprintf(&header, fmt, args) < 0)
        abort(); /* out of memory */
    va_end(args);
    /* An ETag or token can come from a file, and must not start another header. */
    for (char *c = header; (c = strpbrk(c, "\r\n"));)
        *c = '?';
    strings_adopt(&call->headers, header);
}

static void sign(struct s3_call *call) {
    struct s3 *s3 = call->s3;
    struct http_exchange *exchange = &call->exchange;
    /* Data is covered by its checksum header, which is signed and costs far less. */
    char hash[SHA256_HEX_SIZE] = EMPTY_SHA256;
    if (call->document.length > 0)
        sha256_hex(hash, call->document.data, call->document.length);
    else if (exchange->body.length > 0)
        strcpy(hash, "UNSIGNED-PAYLOAD");
    strings_adopt(&exchange->headers, xasprintf("x-amz-content-sha256: %s", hash));

    credentials_release(call->keys);
    call->keys = credentials_hold(s3->credentials);
    call->signed_ms = s3->clock->now_ms(s3->clock) + s3->signing_skew_ms;
    struct sigv4_request request = {
        .method = exchange->method,
        .path = call->target.url.data + call->target.path_at,
        .query = buf_text(&call->query),
        .payload_hash = hash,
        .region = call->region,
        .service = "s3",
        .time_ms = call->signed_ms,
    };
    sigv4_sign(&request, call->keys, &exchange->headers);
}

static void on_reply(struct http_exchange *exchange);

static void transmit(struct s3_call *call) {
    struct s3 *s3 = call->s3;
    struct http_exchange *exchange = &call->exchange;
    struct s3_target *target = &call->target;
    lock_take(&s3->lock);
    memcpy(call->region, s3->region, sizeof call->region);
    lock_release(&s3->lock);
    s3_target_set(target, &s3->address, call->region, call->key);

    strings_free(&exchange->headers);
    strings_adopt(&exchange->headers,
                  xasprintf("Host: %.*s", (int)(target->path_at - target->host_at),
                            target->url.data + target->host_at));
    for (size_t i = 0; i < call->headers.count; i++)
        strings_add(&exchange->headers, call->headers.items[i]);
    if (s3->requester_pays)
        strings_add(&exchange->headers, "x-amz-request-payer: requester");
    if (call->document.length > 0)
        exchange->body =
            (struct store_body){.bytes = call->document.data, .length = call->document.length};
    if (s3->credentials)
        sign(call);
    if (call->query.length > 0)
        buf_printf(&target->url, "?%s", call->query.data);

    exchange->url = target->url.data;
    exchange->direct = s3->address.loopback;
    exchange->stall_ms = call->request->timeout_ms ? call->request->timeout_ms : DEFAULT_STALL_MS;
    exchange->done = on_reply;
    http_start(s3->http, exchange);
}

/* 0 if the reply has none. */
static int64_t reply_date_ms(const struct http_reply *reply) {
    const char *text = http_header(reply, "date");
    time_t date = text ? curl_getdate(text, NULL) : -1;
    return date > 0 ? date * SECOND_MS : 0;
}

/* The reply was dated, to the second below, between the sending and its arrival. If the host's
 * clock fits that, it is the finer measure of the same time. */
static void note_time(struct s3 *s3, const struct http_reply *reply) {
    int64_t date_ms = reply_date_ms(reply);
    if (date_ms == 0)
        return;
    struct clock *clock = s3->clock;
    int64_t host_epoch_ms = clock->now_ms(clock) - clock->steady_us(clock) / 1000;
    int64_t earliest_epoch_ms = date_ms - reply->answered_us / 1000;
    int64_t round_trip_ms = (reply->answered_us - reply->sent_us) / 1000;
    int64_t doubt_ms = SECOND_MS + (round_trip_ms < SECOND_MS ? round_trip_ms : SECOND_MS);
    int64_t host_lead_ms = host_epoch_ms - earliest_epoch_ms;
    s3->epoch_ms =
        host_lead_ms >= 0 && host_lead_ms <= doubt_ms ? host_epoch_ms : earliest_epoch_ms;
}

static bool follow_region(struct s3_call *call) {
    const struct http_reply *reply = &call->exchange.reply;
    const char *region = http_header(reply, "x-amz-bucket-region");
    if (!region)
        region = call->error.region;
    if ((reply->status / 100 != 3 && reply->status != 400) || !aws_region_is_valid(region) ||
        strcmp(region, call->region) == 0)
        return false;
    log_info("the bucket is in the region %s, not %s", region, call->region);
    lock_take(&call->s3->lock);
    snprintf(call->s3->region, sizeof call->s3->region, "%s", region);
    lock_release(&call->s3->lock);
    return true;
}

/* Only a refusal moves the time that is signed, so a wrong Date alone does no harm. */
static bool follow_clock(struct s3_call *call) {
    struct s3 *s3 = call->s3;
    const struct http_reply *reply = &call->exchange.reply;
    int64_t date_ms = reply_date_ms(reply);
    bool far_off = date_ms && llabs(date_ms - call->signed_ms) > NOTABLE_SKEW_MS;
    /* A HEAD has no body to say why, and not all stores use the same code. */
    if (!s3->credentials || reply->status != 403 ||
        !(far_off || s3_refused_with(call, "RequestTimeTooSkewed")))
        return false;
    int64_t skew_ms = far_off ? date_ms - s3->clock->now_ms(s3->clock) : 0;
    if (llabs(skew_ms - atomic_exchange(&s3->signing_skew_ms, skew_ms)) > NOTABLE_SKEW_MS &&
        llabs(skew_ms) > NOTABLE_SKEW_MS)
        log_warn("this host's clock is %s %s the store's; set it right",
                 format_duration(llabs(skew_ms)).text, skew_ms > 0 ? "behind" : "ahead of");
    return true;
}

static int report_no_reply(struct s3_call *call, struct err *err) {
    *err = call->exchange.err;
    return -1;
}

static void digest_reply(void *argument) {
    struct s3_call *call = argument;
    const struct http_reply *reply = &call->exchange.reply;
    call->refused = s3_read_error(&reply->body, &call->error) || reply->status / 100 != 2;
    const char *code = http_header(reply, "x-minio-error-code");
    if (call->refused && code && !call->error.code[0])
        snprintf(call->error.code, sizeof call->error.code, "%s", code);
    if (s3_server_is(call, "AmazonS3"))
        call->s3->is_amazon = true;
    if (!call->refused || s3_refused_with(call, "NoSuchKey"))
        call->s3->bucket_seen_us = reply->answered_us;
    else if (s3_refused_with(call, "NoSuchBucket"))
        call->s3->bucket_seen_us = 0;
    if (call->refused && call->resends++ < MAX_RESENDS &&
        (follow_region(call) || follow_clock(call)))
        transmit(call);
    else
        s3_advance(call);
}

static void on_reply(struct http_exchange *exchange) {
    struct s3_call *call = CONTAINER_OF(exchange, struct s3_call, exchange);
    enum store_op op = call->request->op;
    note_time(call->s3, &exchange->reply);
    if (exchange->err.code != ERR_NONE) {
        call->step = report_no_reply;
        s3_advance(call);
    } else if ((op == STORE_GET || op == STORE_HEAD || op == STORE_LIST) &&
               exchange->reply.body.length <= LONGEST_INLINE_REPLY) {
        digest_reply(call);
    } else {
        pool_submit(call->s3->workers, digest_reply, call);
    }
}

static void finish(struct s3_call *call) {
    struct s3 *s3 = call->s3;
    struct store_request *request = call->request;
    lock_take(&s3->lock);
    request->state = NULL;
    lock_release(&s3->lock);
    request->done(request);

    http_exchange_free(&call->exchange);
    credentials_release(call->keys);
    buf_free(&call->query);
    buf_free(&call->document);
    buf_free(&call->target.url);
    strings_free(&call->headers);
    strings_free(&call->inherited);
    free(call);
    lock_take(&s3->lock);
    if (--s3->calls == 0)
        pthread_cond_broadcast(&s3->idle);
    lock_release(&s3->lock);
}

void s3_advance(void *argument) {
    struct s3_call *call = argument;
    struct err err;
    int rc = call->step(call, &err);
    if (rc == S3_SENDING) {
        transmit(call);
        return;
    }
    call->request->err.code = ERR_NONE;
    if (rc < 0) {
        store_request_discard(call->request);
        store_request_fail(call->request, &err);
    }
    finish(call);
}
