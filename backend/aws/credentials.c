#include "backend/aws/credentials.h"

#include "backend/aws/providers.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/text.h"

#include <stdlib.h>
#include <sys/param.h>

#define RENEW_AHEAD_MS (15 * MINUTE_MS)
#define SHORTEST_PAUSE_MS SECOND_MS
#define LONGEST_PAUSE_MS (30 * SECOND_MS)

struct shared_keys {
    struct aws_keys keys;
    atomic_uint holders;
};

struct credentials {
    struct source_options options;
    struct http *http;
    struct clock *clock;
    pthread_t thread;
    atomic_bool stopping;
    struct lock lock; /* for all below */
    pthread_cond_t changed;
    struct shared_keys *current;
    bool refused;
};

static struct shared_keys *find_keys(struct credentials *credentials,
                                     const struct aws_config *config, struct err *err) {
    struct aws_context context = {config, credentials->http, credentials->clock,
                                  &credentials->stopping};
    struct shared_keys *shared = xcalloc(1, sizeof *shared);
    shared->holders = 1;
    if (aws_find_keys(&context, &shared->keys, err) == 0)
        return shared;
    free(shared);
    return NULL;
}

/* The files are read again too, because other tools rotate the keys in them. */
static struct shared_keys *find_keys_again(struct credentials *credentials) {
    struct aws_config config;
    struct shared_keys *shared = NULL;
    struct err err;
    if (aws_config_read(&config, &credentials->options, &err) == 0) {
        shared = find_keys(credentials, &config, &err);
        aws_config_free(&config);
    }
    if (!shared && !credentials->stopping)
        log_warn("cannot renew the credentials, and will try again: %s", err.msg);
    return shared;
}

/* Half-way for short-lived keys, so that there is time for more tries. */
static int64_t renewal_time(const struct aws_keys *keys, int64_t now_ms) {
    if (keys->expires_ms == 0)
        return INT64_MAX;
    int64_t half = (keys->expires_ms - now_ms) / 2;
    return keys->expires_ms - MIN(half, RENEW_AHEAD_MS);
}

/* Under the lock. Waits until `due_ms` or a refusal, but at least for the pause. False if the wait
 * ends because the store is closing. */
static bool wait_for_renewal(struct credentials *credentials, int64_t due_ms, int64_t pause_ms) {
    struct clock *clock = credentials->clock;
    int64_t began_us = clock->steady_us(clock);
    while (!credentials->stopping) {
        int64_t wait_ms = MAX(credentials->refused ? 0 : due_ms - clock->now_ms(clock),
                              pause_ms - (clock->steady_us(clock) - began_us) / 1000);
        if (wait_ms <= 0)
            return true;
        /* In steps, since the time of day can jump. */
        lock_wait_us(&credentials->changed, &credentials->lock,
                     MIN(wait_ms, LONGEST_PAUSE_MS) * 1000);
    }
    return false;
}

static void *keep_fresh(void *argument) {
    struct credentials *credentials = argument;
    struct clock *clock = credentials->clock;
    int64_t pause_ms = SHORTEST_PAUSE_MS;
    lock_take(&credentials->lock);
    int64_t due_ms = renewal_time(&credentials->current->keys, clock->now_ms(clock));
    while (wait_for_renewal(credentials, due_ms, pause_ms)) {
        lock_release(&credentials->lock);
        struct shared_keys *fresh = find_keys_again(credentials);
        lock_take(&credentials->lock);
        pause_ms = MIN(pause_ms + pause_ms / 2, LONGEST_PAUSE_MS);
        if (!fresh)
            continue;
        int64_t now_ms = clock->now_ms(clock);
        if (fresh->keys.expires_ms > now_ms ||
            !text_equal(fresh->keys.secret, credentials->current->keys.secret))
            pause_ms = SHORTEST_PAUSE_MS;
        due_ms = renewal_time(&fresh->keys, now_ms);
        credentials_release(&credentials->current->keys);
        credentials->current = fresh;
        credentials->refused = false;
    }
    lock_release(&credentials->lock);
    return NULL;
}

int credentials_open(struct credentials **out, const struct aws_config *config, struct http *http,
                     struct clock *clock, struct err *err) {
    struct credentials *credentials = xcalloc(1, sizeof *credentials);
    credentials->http = http;
    credentials->clock = clock;
    if (!(credentials->current = find_keys(credentials, config, err))) {
        free(credentials);
        return -1;
    }
    credentials->options = (struct source_options){
        .endpoint = xstrdup(config->options->endpoint),
        .region = xstrdup(config->options->region),
        .profile = xstrdup(config->options->profile),
        .instance_role = config->options->instance_role,
    };
    lock_init(&credentials->lock, LOCK_CREDENTIALS);
    pthread_cond_init(&credentials->changed, NULL);
    credentials->thread = thread_start("credentials", keep_fresh, credentials);
    *out = credentials;
    return 0;
}

const struct aws_keys *credentials_hold(struct credentials *credentials) {
    lock_take(&credentials->lock);
    struct shared_keys *shared = credentials->current;
    shared->holders++;
    lock_release(&credentials->lock);
    return &shared->keys;
}

void credentials_release(const struct aws_keys *keys) {
    struct shared_keys *shared = (struct shared_keys *)keys;
    if (shared && --shared->holders == 0) {
        aws_keys_free(&shared->keys);
        free(shared);
    }
}

void credentials_refused(struct credentials *credentials, const struct aws_keys *keys) {
    lock_take(&credentials->lock);
    if (keys == &credentials->current->keys && !keys->fixed) {
        credentials->refused = true;
        pthread_cond_signal(&credentials->changed);
    }
    lock_release(&credentials->lock);
}

void credentials_close(struct credentials *credentials) {
    if (!credentials)
        return;
    lock_take(&credentials->lock);
    credentials->stopping = true;
    pthread_cond_signal(&credentials->changed);
    lock_release(&credentials->lock);
    pthread_join(credentials->thread, NULL);
    credentials_release(&credentials->current->keys);
    free((char *)credentials->options.endpoint);
    free((char *)credentials->options.region);
    free((char *)credentials->options.profile);
    pthread_cond_destroy(&credentials->changed);
    lock_destroy(&credentials->lock);
    free(credentials);
}
