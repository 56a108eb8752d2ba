#include "tests/gc/delete/rig.h"

#include "backend/ops.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/delete/audit_log.h"

#include <stdio.h>
#include <time.h>

static bool begin_batch(void *context, const char *table) {
    struct rig *rig = context;
    assert_string_equal(table, "t/");
    assert_false(rig->in_batch);
    rig->in_batch = !rig->renaming;
    if (rig->in_batch)
        buf_add_char(&rig->events, '[');
    return rig->in_batch;
}

static void end_batch(void *context, const char *table) {
    (void)table;
    struct rig *rig = context;
    assert_true(rig->in_batch);
    rig->in_batch = false;
    buf_add_char(&rig->events, ']');
}

static bool claim(void *context, const char *key) {
    const struct rig *rig = context;
    assert_true(rig->in_batch);
    return !text_equal(key, rig->open_key);
}

static void changed(void *context, const char *key, bool exists) {
    (void)key;
    struct rig *rig = context;
    buf_add_char(&rig->events, exists ? '+' : '-');
}

static int next(void *context, struct doomed_file *out, struct err *err) {
    (void)err;
    struct rig *rig = context;
    if (rig->given == rig->count)
        return 0;
    *out = rig->files[rig->given++];
    return 1;
}

static int recheck(void *context, bool *moved, struct strings *named, struct err *err) {
    struct rig *rig = context;
    buf_add_char(&rig->events, 'c');
    bool commit = ++rig->checks == rig->commit_at;
    *moved = commit || rig->busy;
    if (commit && rig->unreadable)
        return err_set(err, ERR_UNSUPPORTED, "an unknown feature");
    for (size_t i = 0; commit && i < rig->names.count; i++)
        strings_add(named, rig->names.items[i]);
    return 0;
}

static void gone(void *context, const struct object *object) {
    struct rig *rig = context;
    strings_add(&rig->gone, object->key);
}

int rig_set_up(void **state) {
    struct rig *rig = xcalloc(1, sizeof *rig);
    log_set_level(LOG_LEVEL_ERROR);
    rig->folder = temp_folder_new();
    rig->bucket = xasprintf("%s/bucket", rig->folder);
    rig->state = xasprintf("%s/state", rig->folder);
    assert_ok(make_private_folder(rig->bucket, &rig->err), rig->err);
    assert_ok(make_private_folder(rig->state, &rig->err), rig->err);
    /* Files get their times from the real clock. */
    fake_clock_init(&rig->time, time(NULL) * SECOND_MS);
    struct source_options options = {0};
    assert_ok(source_open(&rig->source, rig->bucket, &options, &rig->time.clock, &rig->err),
              rig->err);
    rig->store = rig->source.store = fault_store_wrap(rig->source.store);
    struct gc_hooks hooks = {rig, begin_batch, end_batch, claim, changed, NULL};
    rig->deleter = deleter_new(rig->state, &rig->source, &hooks, &rig->time.clock);
    rig->job = (struct delete_job){.table = "t/",
                                   .policy = &rig->policy,
                                   .context = rig,
                                   .listed_us = rig->time.steady_us,
                                   .next = next,
                                   .recheck = recheck,
                                   .gone = gone};
    *state = rig;
    return 0;
}

static void forget_files(struct rig *rig) {
    for (size_t i = 0; i < rig->count; i++)
        object_free(&rig->files[i].object);
    free(rig->files);
    rig->files = NULL;
    rig->count = rig->given = 0;
}

int rig_tear_down(void **state) {
    struct rig *rig = *state;
    forget_files(rig);
    delete_result_free(&rig->result);
    deleter_free(rig->deleter);
    source_close(&rig->source);
    strings_free(&rig->gone);
    strings_free(&rig->names);
    buf_free(&rig->events);
    free(rig->bucket);
    free(rig->state);
    temp_folder_remove(rig->folder);
    free(rig);
    return 0;
}

struct short_text rig_key(size_t number) {
    struct short_text key;
    (void)snprintf(key.text, sizeof key.text, "t/%04zu.parquet", number);
    return key;
}

void rig_put(struct rig *rig, const char *key, const char *text) {
    write_file(rig->bucket, key, text, strlen(text));
}

void rig_doom_key(struct rig *rig, const char *key, unsigned stage) {
    int64_t version = (int64_t)rig->count;
    struct doomed_file *file = ARRAY_ADD(rig->files, rig->count);
    *file =
        (struct doomed_file){.reason = "expired", .stage = stage, .versions = {version, version}};
    assert_ok(
        store_head(fault_store_inner(rig->store), STORE_WAITED, key, &file->object, &rig->err),
        rig->err);
}

void rig_doom(struct rig *rig, size_t count, unsigned stage) {
    for (size_t i = 0; i < count; i++) {
        struct short_text key = rig_key(rig->count);
        rig_put(rig, key.text, key.text);
        rig_doom_key(rig, key.text, stage);
    }
}

int rig_run(struct rig *rig) {
    delete_result_free(&rig->result);
    strings_free(&rig->gone);
    rig->job.count = rig->count;
    int rc = deleter_run(rig->deleter, &rig->job, &rig->result, &rig->err);
    assert_false(rig->in_batch);
    assert_int_equal(rig->result.deleted.files, rig->gone.count);
    assert_int_equal(rig_audited(rig, AUDIT_INTENDED), 0);
    forget_files(rig);
    return rc;
}

bool rig_holds(struct rig *rig, const char *key, const char *text) {
    struct buf content = {0};
    struct err err;
    char *path = xasprintf("%s/%s", rig->bucket, key);
    bool holds = file_read(path, 64 * MIB, &content, &err) == 0 &&
                 (!text || text_equal(buf_text(&content), text));
    free(path);
    buf_free(&content);
    return holds;
}

struct filter {
    const char *text;
    struct strings keys;
};

static int keep_endings(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct filter *filter = context;
    for (size_t i = 0; i < page->count; i++)
        if (text_ends_with(page->objects[i].key, filter->text))
            strings_add(&filter->keys, page->objects[i].key);
    return 0;
}

struct strings rig_list(struct rig *rig, const char *prefix, const char *ending) {
    struct filter filter = {.text = ending};
    struct err err;
    assert_ok(store_list(fault_store_inner(rig->store), STORE_WAITED, prefix, false, NULL,
                         keep_endings, &filter, &err),
              err);
    return filter.keys;
}

static size_t count_and_free(struct strings *keys) {
    size_t count = keys->count;
    strings_free(keys);
    return count;
}

size_t rig_count(struct rig *rig, const char *prefix, const char *ending) {
    struct strings keys = rig_list(rig, prefix, ending);
    return count_and_free(&keys);
}

static void keep_outcome(void *context, const struct audit_entry *entry) {
    struct filter *filter = context;
    if (text_equal(entry->outcome, filter->text))
        strings_add(&filter->keys, entry->key);
}

size_t rig_audited(struct rig *rig, const char *outcome) {
    struct filter filter = {.text = outcome};
    struct err err;
    assert_ok(audit_log_read(rig->deleter, "", 0, keep_outcome, &filter, &err), err);
    return count_and_free(&filter.keys);
}

uint64_t rig_delete_requests(struct rig *rig) {
    return fault_store_count(rig->store, FAULT_OP(STORE_DELETE));
}
