#include "fs/write/writer.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/write/probe.h"

#include <stdio.h>
#include <stdlib.h>

enum { TOKEN_DIGITS = 32 };

int writer_open(struct writer **out, const char *staging_dir, const struct source *source,
                struct cache *cache, struct clock *clock, struct err *err) {
    struct journal *journal;
    if (journal_open(&journal, staging_dir, source->store, err) < 0)
        return -1;
    struct writer *writer = xcalloc(1, sizeof *writer);
    writer->store = source->store;
    writer->prefix = source->prefix;
    writer->cache = cache;
    writer->clock = clock;
    writer->journal = journal;
    writer->senders = pool_new("upload", PARALLEL_REQUESTS);
    lock_init(&writer->proof_lock, LOCK_PROOF);
    lock_init(&writer->stats_lock, LOCK_WRITE_STATS);
    *out = writer;
    return 0;
}

void writer_close(struct writer *writer) {
    if (!writer)
        return;
    pool_free(writer->senders);
    journal_close(writer->journal);
    lock_destroy(&writer->proof_lock);
    lock_destroy(&writer->stats_lock);
    free(writer);
}

void writer_stats(struct writer *writer, struct fs_stats *out) {
    lock_take(&writer->stats_lock);
    *out = writer->stats;
    lock_release(&writer->stats_lock);
    out->staged_bytes = writer->staged_bytes;
}

struct token token_new(void) {
    struct token token;
    hex_random(token.text, TOKEN_DIGITS);
    return token;
}

void traits_apply(const struct traits *traits, struct store_request *request) {
    if (!traits)
        return;
    request->write.source_key = traits->model_key;
    request->write.permissions = traits->has_permissions ? &traits->permissions : NULL;
}

struct target target_of(const char *key, enum write_mode mode) {
    if (key_is_commit(key))
        mode = WRITE_EXCLUSIVE;
    return (struct target){.key = key, .mode = mode, .condition.if_absent = mode != WRITE_REPLACE};
}

int writer_admit(struct writer *writer, const struct target *target, uint64_t size,
                 enum write_route route, struct err *err) {
    if (size == 0 && key_is_commit(target->key))
        return err_set(err, ERR_INVALID, "an empty commit would break the table");
    return target->mode == WRITE_EXCLUSIVE ? probe_condition(writer, target->key, route, err) : 0;
}

int writer_put(struct writer *writer, const struct target *target, struct store_body body,
               const struct token *token, char **etag, struct err *err) {
    struct store_request request = {
        .op = STORE_PUT,
        .key = target->key,
        .write = {.body = body, .condition = target->condition, .token = token->text},
    };
    traits_apply(target->traits, &request);
    return store_write(writer->store, &request, etag, err);
}

void writer_forget(struct writer *writer, const char *key) {
    if (writer->cache)
        cache_forget(writer->cache, key);
}

struct object writer_note_written(struct writer *writer, const struct target *target, char *etag,
                                  uint64_t size) {
    writer_forget(writer, target->key);
    lock_take(&writer->stats_lock);
    writer->stats.uploads++;
    writer->stats.commits += target->mode == WRITE_EXCLUSIVE;
    lock_release(&writer->stats_lock);
    return (struct object){.key = xstrdup(target->key),
                           .etag = etag,
                           .size = size,
                           .mtime_ms = writer->clock->now_ms(writer->clock)};
}

int writer_note_failure(struct writer *writer, const char *key, const struct err *err) {
    bool conflict = err->code == ERR_EXISTS;
    log_write(conflict ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR, "%s was not written: %s", key, err->msg);
    struct fs_stats *stats = &writer->stats;
    lock_take(&writer->stats_lock);
    stats->commit_conflicts += conflict;
    /* An engine expects to lose a commit and tries again. Any other file is simply lost. */
    if (!conflict || !key_is_commit(key)) {
        stats->failed_uploads++;
        snprintf(stats->last_write_error, sizeof stats->last_write_error, "%s: %s", key_name(key),
                 err->msg);
    }
    lock_release(&writer->stats_lock);
    return -1;
}

int fan_out(size_t count, turn_fn step, void *context, struct err *err) {
    return parallel_try("copy", PARALLEL_REQUESTS, count, step, context, err);
}
