#include "backend/source.h"

#include "backend/local/local.h"
#include "backend/ops.h"
#include "backend/retry/retry.h"
#include "backend/scheme.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_TIMEOUT_MS (2 * MINUTE_MS)
#define QUICK_PROBE_MS (2 * SECOND_MS)
#define PATIENT_PROBE_MS (6 * SECOND_MS)

/* A store that is slow or in trouble gets more time than an address that refuses to connect. */
static bool deserves_patience(const struct source *source, const struct err *err) {
    struct store_stats stats;
    source->store->stats(source->store, &stats);
    return err_may_pass(err->code) && (stats.requests > 0 || stats.retries == 0);
}

static int probe(const struct source *source, int64_t timeout, struct err *err) {
    int rc = store_has_keys(source->store, source->prefix, MIN(timeout, QUICK_PROBE_MS), err);
    if (rc < 0 && timeout > QUICK_PROBE_MS && deserves_patience(source, err))
        rc = store_has_keys(source->store, source->prefix, MIN(timeout, PATIENT_PROBE_MS), err);
    return rc;
}

static bool hedging_is_switched_off(void) {
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): set before threads start */
    const char *value = getenv("TARN_NO_HEDGING");
    return value && *value;
}

/* A store that reads its URLs itself also gets the faulty ones: it can say best what is wrong. */
static const struct scheme *scheme_meant(const char *url, const char **rest) {
    const struct scheme *scheme = scheme_of(url, rest);
    if (scheme)
        return scheme;
    *rest = url;
    scheme = scheme_named(url, uri_scheme_length(url));
    return scheme && scheme->add_origin ? scheme : NULL;
}

int source_check_url(const char *text, struct err *err) {
    const char *rest;
    const struct scheme *scheme = scheme_meant(text, &rest);
    return scheme && scheme->check_url ? scheme->check_url(text, err) : 0;
}

int source_open(struct source *out, const char *text, const struct source_options *options,
                struct clock *clock, struct err *err) {
    if (source_check_url(text, err) < 0)
        return -1;
    size_t length = uri_scheme_length(text);
    const char *rest = text;
    bool is_url = text_starts_with(text + length, "://");
    const struct scheme *scheme = is_url ? scheme_meant(text, &rest) : &LOCAL_SCHEME;
    if (!scheme)
        return err_set(err, ERR_USAGE,
                       "%.*s:// is no kind of source; name a directory, az://CONTAINER[/PREFIX] or "
                       "s3://BUCKET[/PREFIX], and give a server's address with --endpoint",
                       (int)length, text);
    struct source source = {0};
    struct store *store;
    if (scheme->open(&store, &source.prefix, rest, options, clock, err) < 0) {
        source_close(&source);
        return -1;
    }
    struct retry_options retry = {
        .timeout_ms = options->io_timeout_ms > 0 ? options->io_timeout_ms : DEFAULT_TIMEOUT_MS,
        .slots = scheme->slots,
        .hedge = !scheme->local && !hedging_is_switched_off(),
    };
    source.store = source.retry_layer = retry_wrap(store, retry, clock);
    source.slots = retry.slots;
    source.directory = scheme->local ? store : NULL;
    if (!scheme->local && probe(&source, retry.timeout_ms, err) < 0) {
        scheme->explain_failure(store, source.prefix, err);
        source_close(&source);
        return -1;
    }
    source.store->caps = store->caps; /* the first reply may have shown which provider it is */
    *out = source;
    return 0;
}

int source_check_endpoint(const struct source *first, const char *text,
                          const struct source_options *options, struct err *err) {
    const char *rest;
    const struct scheme *own = scheme_of(first->store->url, &rest), *other = scheme_of(text, &rest);
    if (!options->endpoint || first->store->caps.folder || !other || other == own ||
        uri_local_path(text))
        return 0;
    return err_set(err, ERR_DENIED,
                   "%.*s cannot be opened, since --endpoint is for another kind of store; give "
                   "each endpoint in its variable",
                   (int)strcspn(text, "?"), text);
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
