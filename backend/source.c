#include "backend/source.h"

#include "backend/local/local.h"
#include "backend/ops.h"
#include "backend/retry/retry.h"
#include "backend/s3/s3.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_TIMEOUT_MS (2 * MINUTE_MS)
#define QUICK_PROBE_MS (2 * SECOND_MS)
#define PATIENT_PROBE_MS (6 * SECOND_MS)
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { S3_SLOTS = 80, LONGEST_BUCKET = 255 };

static int64_t timeout_ms(const struct source_options *options) {
    return options->io_timeout_ms > 0 ? options->io_timeout_ms : DEFAULT_TIMEOUT_MS;
}

static int open_directory(struct source *out, const char *path,
                          const struct source_options *options, struct clock *clock,
                          struct err *err) {
    struct store *local;
    if (local_store_open(&local, path, clock, err) < 0)
        return -1;
    struct retry_options retry = {.timeout_ms = timeout_ms(options), .slots = LOCAL_THREADS};
    out->store = out->retry_layer = retry_wrap(local, retry, clock);
    out->directory = local;
    out->prefix = xstrdup("");
    return 0;
}

/* `rest` follows "s3://". A message quotes it only once it is known to hold no password. */
static int split_bucket(const char *rest, char **bucket, char **prefix, struct err *err) {
    size_t length = strspn(rest, LETTERS_AND_DIGITS ".-_");
    if (length == 0 || length > LONGEST_BUCKET || (rest[length] && rest[length] != '/') ||
        !strchr(LETTERS_AND_DIGITS, rest[0]))
        return err_set(err, ERR_USAGE,
                       "the source has no valid bucket name; write s3://BUCKET[/PREFIX], and give "
                       "a server's address with --endpoint");
    const char *path = rest + length + strspn(rest + length, "/");
    size_t path_length = strlen(path);
    while (path_length > 0 && path[path_length - 1] == '/')
        path_length--;
    char *slashed = xasprintf("/%.*s/", (int)path_length, path);
    bool dots = strstr(slashed, "/../") || strstr(slashed, "/./");
    if (!dots) {
        *bucket = xstrndup(rest, length);
        *prefix = xstrdup(path_length ? slashed + 1 : "");
    }
    free(slashed);
    return dots ? err_set(err, ERR_USAGE, "the prefix of s3://%s must not hold '.' or '..'", rest)
                : 0;
}

static int list_one_key(const struct source *source, int64_t patience_ms, struct err *err) {
    struct store_request request = {
        .op = STORE_LIST,
        .key = source->prefix,
        .timeout_ms = patience_ms,
        .list = {.by_folder = true, .max_keys = 1},
    };
    int rc = store_run(source->store, &request, err);
    store_request_discard(&request);
    return rc;
}

/* A store that is slow or in trouble gets more time than an address that refuses to connect. */
static bool deserves_patience(const struct source *source, const struct err *err) {
    struct store_stats stats;
    source->store->stats(source->store, &stats);
    return err_may_pass(err->code) && (stats.requests > 0 || stats.retries == 0);
}

static int probe(const struct source *source, struct store *s3, int64_t timeout, struct err *err) {
    if (list_one_key(source, MIN(timeout, QUICK_PROBE_MS), err) == 0)
        return 0;
    if (timeout > QUICK_PROBE_MS && deserves_patience(source, err) &&
        list_one_key(source, MIN(timeout, PATIENT_PROBE_MS), err) == 0)
        return 0;
    char *endpoint = s3_store_endpoint(s3);
    if (s3->now_ms(s3) == 0 && err->code == ERR_TRANSIENT)
        err_set(err, err->code,
                "cannot reach the endpoint %s: %s; check --endpoint or AWS_ENDPOINT_URL, and that "
                "the server is running",
                endpoint, err->msg);
    else
        err_prefix(err, "cannot open %s/%s at %s", s3->url, source->prefix, endpoint);
    free(endpoint);
    return -1;
}

static int open_bucket(struct source *out, const char *rest, const struct source_options *options,
                       struct clock *clock, struct err *err) {
    struct source source = {0};
    char *bucket = NULL;
    struct store *s3;
    int rc = split_bucket(rest, &bucket, &source.prefix, err);
    if (rc == 0)
        rc = s3_store_open(&s3, bucket, options, clock, err);
    if (rc == 0) {
        struct retry_options retry = {timeout_ms(options), S3_SLOTS, .hedge = true};
        source.store = source.retry_layer = retry_wrap(s3, retry, clock);
        rc = probe(&source, s3, retry.timeout_ms, err);
    }
    if (rc == 0)
        *out = source;
    else
        source_close(&source);
    free(bucket);
    return rc;
}

static bool has_scheme(const char *text, const char *scheme) {
    return strncasecmp(text, scheme, strlen(scheme)) == 0;
}

int source_open(struct source *out, const char *text, const struct source_options *options,
                struct clock *clock, struct err *err) {
    size_t scheme_length = strspn(text, LETTERS_AND_DIGITS "+");
    const char *rest = text_after(text + scheme_length, "://");
    if (!rest)
        return open_directory(out, text, options, clock, err);
    if (has_scheme(text, "s3:") || has_scheme(text, "s3a:") || has_scheme(text, "s3n:"))
        return open_bucket(out, rest, options, clock, err);
    if (has_scheme(text, "file:///"))
        return open_directory(out, rest, options, clock, err);
    return err_set(err, ERR_USAGE,
                   "%.*s:// is no kind of source; name a directory or s3://BUCKET[/PREFIX], and "
                   "give a server's address with --endpoint",
                   (int)scheme_length, text);
}

void source_wind_down(struct source *source, int64_t grace_ms) {
    if (source->retry_layer)
        retry_wind_down(source->retry_layer, grace_ms);
}

void source_close(struct source *source) {
    if (source->store)
        source->store->close(source->store);
    free(source->prefix);
    *source = (struct source){0};
}
