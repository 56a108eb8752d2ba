/* S3's dialect of HTTP: how an exchange is addressed and signed, and what every reply is checked
 * for, such as a redirect to another region or a skewed clock. */
#include "backend/s3/call.h"

#include "backend/aws/sigv4.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define NOTABLE_SKEW_MS (4 * MINUTE_MS)

enum { MAX_RESENDS = 3 };

void s3_set_provider(struct s3 *s3, enum s3_provider provider) {
    enum s3_provider none = S3_GENERIC;
    if (provider == S3_GENERIC || !atomic_compare_exchange_strong(&s3->provider, &none, provider))
        return;
    s3_provider_adjust(provider, &s3->common.base.caps);
    s3->refuses_crc = provider != S3_AMAZON; /* the others promise only MD5 */
}

void s3_note_generation(struct http_call *call) {
    struct s3_call *state = s3_state(call);
    text_assign(&state->generation, http_header(&call->exchange.reply, "x-goog-generation"));
}

static void sign(struct http_call *call, bool for_google) {
    struct s3_call *state = s3_state(call);
    struct s3 *s3 = s3_of(call);
    struct http_exchange *exchange = &call->exchange;
    /* An object's bytes are not hashed: their checksum header is signed, and costs far less. */
    char hash[SHA256_HEX_SIZE] = EMPTY_SHA256;
    if (call->document.length > 0)
        sha256_hex(hash, call->document.data, call->document.length);
    else if (exchange->body.length > 0)
        strcpy(hash, "UNSIGNED-PAYLOAD");
    strings_adopt(&exchange->headers,
                  xasprintf("x-%s-content-sha256: %s", for_google ? "goog" : "amz", hash));

    credentials_release(state->keys);
    state->keys = credentials_hold(s3->credentials);
    state->signed_ms = call->store->clock->now_ms(call->store->clock) + s3->signing_skew_ms;
    struct sigv4_request request = {
        .method = exchange->method,
        .path = state->target.url.data + state->target.path_at,
        .query = buf_text(&call->query),
        .payload_hash = hash,
        .region = for_google ? "auto" : state->region,
        .service = for_google ? "storage" : "s3",
        .for_google = for_google,
        .time_ms = state->signed_ms,
    };
    sigv4_sign(&request, state->keys, &exchange->headers);
}

static void prepare(struct http_call *call) {
    struct s3_call *state = s3_state(call);
    struct s3 *s3 = s3_of(call);
    struct http_exchange *exchange = &call->exchange;
    struct s3_target *target = &state->target;
    lock_take(&call->store->lock);
    memcpy(state->region, s3->region, sizeof state->region);
    lock_release(&call->store->lock);
    s3_target_set(target, &s3->address, state->region, call->key);

    strings_adopt(&exchange->headers,
                  xasprintf("Host: %.*s", (int)(target->path_at - target->host_at),
                            target->url.data + target->host_at));
    bool for_google = s3_is(call, S3_GOOGLE) && s3_respell_for_google(&exchange->headers);
    if (s3->requester_pays && !for_google)
        strings_add(&exchange->headers, "x-amz-request-payer: requester");
    if (s3->credentials)
        sign(call, for_google);
    if (call->query.length > 0)
        buf_printf(&target->url, "?%s", call->query.data);

    exchange->url = target->url.data;
    exchange->direct = s3->address.loopback;
}

static bool follow_region(struct http_call *call) {
    struct s3_call *state = s3_state(call);
    const struct http_reply *reply = &call->exchange.reply;
    const char *region = http_header(reply, "x-amz-bucket-region");
    if (!region)
        region = state->error.region;
    if ((reply->status / 100 != 3 && reply->status != 400) || !aws_region_is_valid(region) ||
        strcmp(region, state->region) == 0)
        return false;
    log_info("the bucket is in the region %s, not %s", region, state->region);
    lock_take(&call->store->lock);
    snprintf(s3_of(call)->region, sizeof s3_of(call)->region, "%s", region);
    lock_release(&call->store->lock);
    return true;
}

/* Only a refusal moves the time that is signed, so a wrong Date alone does no harm. */
static bool follow_clock(struct http_call *call) {
    struct s3 *s3 = s3_of(call);
    const struct http_reply *reply = &call->exchange.reply;
    int64_t date_ms = http_time_ms(reply, "date");
    bool far_off = date_ms > 0 && llabs(date_ms - s3_state(call)->signed_ms) > NOTABLE_SKEW_MS;
    /* A HEAD has no body to say why, and not all stores use the same code. */
    if (!s3->credentials || reply->status != 403 ||
        !(far_off || s3_refused_with(call, "RequestTimeTooSkewed")))
        return false;
    int64_t skew_ms = far_off ? date_ms - call->store->clock->now_ms(call->store->clock) : 0;
    if (llabs(skew_ms - atomic_exchange(&s3->signing_skew_ms, skew_ms)) > NOTABLE_SKEW_MS &&
        llabs(skew_ms) > NOTABLE_SKEW_MS)
        log_warn("this host's clock is %s %s the store's; set it right",
                 format_duration(llabs(skew_ms)).text, skew_ms > 0 ? "behind" : "ahead of");
    return true;
}

static bool review(struct http_call *call) {
    struct s3_call *state = s3_state(call);
    const struct http_reply *reply = &call->exchange.reply;
    state->refused = s3_read_error(&reply->body, &state->error) || reply->status / 100 != 2;
    const char *code = http_header(reply, "x-minio-error-code");
    if (state->refused && code && !state->error.code[0])
        snprintf(state->error.code, sizeof state->error.code, "%s", code);
    store_request_refuse(call->request, state->refused ? reply->status : 0,
                         state->refused ? state->error.code : "");
    if (!state->refused && !atomic_exchange(&s3_of(call)->has_served, true))
        s3_set_provider(s3_of(call), s3_provider_of(reply));
    if (!state->refused || s3_refused_with(call, "NoSuchKey"))
        s3_of(call)->bucket_seen_us = reply->answered_us;
    else if (s3_refused_with(call, "NoSuchBucket"))
        s3_of(call)->bucket_seen_us = 0;
    return state->refused && call->resends < MAX_RESENDS &&
           (follow_region(call) || follow_clock(call));
}

static void release(struct http_call *call) {
    struct s3_call *state = s3_state(call);
    credentials_release(state->keys);
    buf_free(&state->target.url);
    strings_free(&state->inherited);
    free(state->generation);
}

const struct http_dialect S3_DIALECT = {
    .first_steps =
        {
            [STORE_LIST] = s3_list,
            [STORE_HEAD] = http_head,
            [STORE_GET] = http_get,
            [STORE_PUT] = s3_publish,
            [STORE_COPY] = s3_copy,
            [STORE_DELETE] = s3_delete,
            [STORE_UPLOAD_BEGIN] = s3_upload_begin,
            [STORE_UPLOAD_PART] = s3_send_body,
            [STORE_UPLOAD_COPY_PART] = s3_copy,
            [STORE_UPLOAD_COMPLETE] = s3_publish,
            [STORE_UPLOAD_ABORT] = s3_upload_abort,
            [STORE_LIST_UPLOADS] = s3_list_uploads,
            [STORE_LIST_VERSIONS] = s3_list_versions,
            [STORE_GET_TAGS] = s3_get_tags,
            [STORE_SET_TAGS] = s3_set_tags,
            [STORE_LIFECYCLE] = s3_lifecycle,
            [STORE_VERSIONING] = s3_versioning,
        },
    .token_header = TOKEN_HEADER,
    .call_size = sizeof(struct s3_call),
    .check_key = s3_check_key,
    .prepare = prepare,
    .review = review,
    .check_found = s3_check_found,
    .read_attributes = s3_attributes_of_reply,
    .release = release,
};
