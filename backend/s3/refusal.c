/* From the store's refusals to errors that name the cause and the remedy. */
#include "backend/s3/call.h"

#include "base/text.h"

#include <string.h>

enum { LONGEST_KEY = 1024 };

bool s3_refused_with(const struct s3_call *call, const char *code) {
    return call->refused && call->exchange.reply.status < 500 && text_equal(call->error.code, code);
}

bool s3_precondition_failed(const struct s3_call *call) {
    return call->exchange.reply.status == 412 || s3_refused_with(call, "PreconditionFailed");
}

bool s3_server_is(const struct s3_call *call, const char *name) {
    const char *server = http_header(&call->exchange.reply, "server");
    return server && text_starts_with(server, name);
}

int s3_check_key(const char *key, struct err *err) {
    if (!key || !*key)
        return err_set(err, ERR_INVALID, "the key is empty");
    if (strlen(key) > LONGEST_KEY)
        return err_set(err, ERR_INVALID, "the key is longer than %d bytes", LONGEST_KEY);
    for (size_t length; *key; key += length + (key[length] == '/')) {
        length = strcspn(key, "/");
        if (length > 0 && length <= 2 && strspn(key, ".") == length)
            return err_set(err, ERR_INVALID, "the key has '.' or '..' as a component");
    }
    return 0;
}

static bool token_has_expired(const struct s3_call *call) {
    int status = call->exchange.reply.status;
    struct clock *clock = call->s3->clock;
    if (s3_refused_with(call, "ExpiredToken") || s3_refused_with(call, "TokenRefreshRequired"))
        return true;
    /* Not all stores have a code for it, and the reply to a HEAD has no body. */
    return (status == 400 && !call->error.code[0] && call->keys->token) ||
           (status == 403 && call->keys->expires_ms &&
            call->keys->expires_ms <= clock->now_ms(clock) + call->s3->signing_skew_ms);
}

static int explain_denial(struct s3_call *call, const char *what, struct err *err) {
    const struct aws_keys *keys = call->keys;
    if (!keys)
        return err_set(err, ERR_DENIED, "%s; the bucket needs keys, so drop --no-sign-request",
                       what);
    if (!s3_refused_with(call, "AccessDenied") || token_has_expired(call))
        credentials_refused(call->s3->credentials, keys);
    if (token_has_expired(call))
        return err_set(err, keys->fixed ? ERR_DENIED : ERR_TRANSIENT,
                       "%s; the credentials from %s have expired, so renew them", what,
                       keys->origin);
    if (s3_refused_with(call, "AuthorizationHeaderMalformed"))
        return err_set(err, ERR_DENIED, "%s; check --region, which is %s", what, call->region);
    if (s3_refused_with(call, "AccessDenied"))
        return err_set(
            err, ERR_DENIED,
            "%s; access is denied to the credentials from %s, so check their permissions", what,
            keys->origin);
    return err_set(err, ERR_DENIED, "%s; check the credentials from %s", what, keys->origin);
}

static const char *remedy(const struct s3_call *call) {
    if (s3_refused_with(call, "NoSuchBucket"))
        return "; the bucket does not exist, so check its name and the endpoint, or create it";
    if (s3_refused_with(call, "InvalidObjectState"))
        return "; the object is archived, so restore it first";
    if (s3_refused_with(call, "RequestTimeTooSkewed"))
        return "; set this host's clock";
    if (call->exchange.reply.status / 100 == 3)
        return "; the bucket is elsewhere, so check --region and --endpoint";
    if (!call->error.code[0] && call->exchange.reply.status / 100 == 4 && !call->key)
        return "; check that the endpoint is an S3 server, and whether it needs https";
    return "";
}

int s3_check(struct s3_call *call, struct err *err) {
    if (!call->refused)
        return 0;
    const struct s3_error *error = &call->error;
    int status = call->exchange.reply.status;
    bool quote =
        error->message[0] && !(call->keys && aws_keys_appear_in(call->keys, error->message));
    struct buf what = {0};
    buf_printf(&what, "HTTP %d%s%s", status, error->code[0] ? " " : "", error->code);
    if (quote)
        buf_printf(&what, " (%s)", error->message);
    enum err_code kind = s3_error_kind(error->code, status);
    if (kind == ERR_DENIED || (call->keys && token_has_expired(call)))
        explain_denial(call, what.data, err);
    else
        err_set(err, kind, "%s%s", what.data, remedy(call));
    buf_free(&what);
    return -1;
}
