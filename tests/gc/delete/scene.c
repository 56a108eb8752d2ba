#include "tests/gc/delete/scene.h"

#include "backend/ops.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/delete/audit_log.h"

#include <stdio.h>
#include <time.h>

static bool begin_batch(void *context, const char *table) {
    struct scene *scene = context;
    assert_string_equal(table, "t/");
    assert_false(scene->in_batch);
    scene->in_batch = !scene->renaming;
    if (scene->in_batch)
        buf_add_char(&scene->events, '[');
    return scene->in_batch;
}

static void end_batch(void *context, const char *table) {
    (void)table;
    struct scene *scene = context;
    assert_true(scene->in_batch);
    scene->in_batch = false;
    buf_add_char(&scene->events, ']');
}

static bool claim(void *context, const char *key) {
    const struct scene *scene = context;
    assert_true(scene->in_batch);
    return !text_equal(key, scene->open_key);
}

static void changed(void *context, const char *key, bool exists) {
    (void)key;
    struct scene *scene = context;
    buf_add_char(&scene->events, exists ? '+' : '-');
}

static int next(void *context, struct planned_file *out, struct err *err) {
    (void)err;
    struct scene *scene = context;
    if (scene->given == scene->count)
        return 0;
    *out = scene->files[scene->given++];
    return 1;
}

static int recheck(void *context, bool *moved, struct strings *named, struct err *err) {
    struct scene *scene = context;
    buf_add_char(&scene->events, 'c');
    bool commit = ++scene->checks == scene->commit_at;
    *moved = commit || scene->busy;
    if (commit && scene->unreadable)
        return err_set(err, ERR_UNSUPPORTED, "an unknown feature");
    for (size_t i = 0; commit && i < scene->names.count; i++)
        strings_add(named, scene->names.items[i]);
    return 0;
}

static void gone(void *context, const struct object *object) {
    struct scene *scene = context;
    strings_add(&scene->gone, object->key);
}

int scene_set_up(void **state) {
    struct scene *scene = xcalloc(1, sizeof *scene);
    log_set_level(LOG_LEVEL_ERROR);
    scene->folder = temp_folder_new();
    scene->bucket = xasprintf("%s/bucket", scene->folder);
    scene->state = xasprintf("%s/state", scene->folder);
    assert_ok(make_private_folder(scene->bucket, &scene->err), scene->err);
    assert_ok(make_private_folder(scene->state, &scene->err), scene->err);
    /* Files get their times from the real clock. */
    fake_clock_init(&scene->time, time(NULL) * SECOND_MS);
    struct source_options options = {0};
    assert_ok(source_open(&scene->source, scene->bucket, &options, &scene->time.clock, &scene->err),
              scene->err);
    scene->store = scene->source.store = fault_store_wrap(scene->source.store);
    struct gc_hooks hooks = {scene, begin_batch, end_batch, claim, changed, NULL};
    scene->deleter = deleter_new(scene->state, &scene->source, &hooks, &scene->time.clock);
    scene->job = (struct delete_job){.table = "t/",
                                     .policy = &scene->policy,
                                     .context = scene,
                                     .listed_us = scene->time.steady_us,
                                     .next = next,
                                     .recheck = recheck,
                                     .gone = gone};
    *state = scene;
    return 0;
}

static void forget_files(struct scene *scene) {
    for (size_t i = 0; i < scene->count; i++)
        object_free(&scene->files[i].object);
    free(scene->files);
    scene->files = NULL;
    scene->count = scene->given = 0;
}

int scene_tear_down(void **state) {
    struct scene *scene = *state;
    forget_files(scene);
    delete_result_free(&scene->result);
    deleter_free(scene->deleter);
    source_close(&scene->source);
    strings_free(&scene->gone);
    strings_free(&scene->names);
    buf_free(&scene->events);
    free(scene->bucket);
    free(scene->state);
    temp_folder_remove(scene->folder);
    free(scene);
    return 0;
}

struct short_text scene_key(size_t number) {
    struct short_text key;
    (void)snprintf(key.text, sizeof key.text, "t/%04zu.parquet", number);
    return key;
}

void scene_put(struct scene *scene, const char *key, const char *text) {
    write_file(scene->bucket, key, text, strlen(text));
}

void scene_doom_key(struct scene *scene, const char *key, unsigned stage) {
    int64_t version = (int64_t)scene->count;
    struct planned_file *file = ARRAY_ADD(scene->files, scene->count);
    *file =
        (struct planned_file){.reason = "expired", .stage = stage, .versions = {version, version}};
    assert_ok(
        store_head(fault_store_inner(scene->store), STORE_WAITED, key, &file->object, &scene->err),
        scene->err);
}

void scene_doom(struct scene *scene, size_t count, unsigned stage) {
    for (size_t i = 0; i < count; i++) {
        struct short_text key = scene_key(scene->count);
        scene_put(scene, key.text, key.text);
        scene_doom_key(scene, key.text, stage);
    }
}

int scene_run(struct scene *scene) {
    delete_result_free(&scene->result);
    strings_free(&scene->gone);
    scene->job.count = scene->count;
    scene->job.trash_ms = scene->policy.trash_ms;
    int rc = deleter_run(scene->deleter, &scene->job, &scene->result, &scene->err);
    assert_false(scene->in_batch);
    assert_int_equal(scene->result.deleted.files, scene->gone.count);
    assert_int_equal(scene_audited(scene, AUDIT_INTENDED), 0);
    forget_files(scene);
    return rc;
}

bool scene_holds(struct scene *scene, const char *key, const char *text) {
    struct buf content = {0};
    struct err err;
    char *path = xasprintf("%s/%s", scene->bucket, key);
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

struct strings scene_list(struct scene *scene, const char *prefix, const char *ending) {
    struct filter filter = {.text = ending};
    struct err err;
    assert_ok(store_list(fault_store_inner(scene->store), STORE_WAITED, prefix, false, NULL,
                         keep_endings, &filter, &err),
              err);
    return filter.keys;
}

static size_t count_and_free(struct strings *keys) {
    size_t count = keys->count;
    strings_free(keys);
    return count;
}

size_t scene_count(struct scene *scene, const char *prefix, const char *ending) {
    struct strings keys = scene_list(scene, prefix, ending);
    return count_and_free(&keys);
}

static void keep_outcome(void *context, const struct audit_entry *entry) {
    struct filter *filter = context;
    if (text_equal(entry->outcome, filter->text))
        strings_add(&filter->keys, entry->key);
}

size_t scene_audited(struct scene *scene, const char *outcome) {
    struct filter filter = {.text = outcome};
    struct err err;
    assert_ok(audit_read(scene->state, scene->store->url, 0, keep_outcome, &filter, &err), err);
    return count_and_free(&filter.keys);
}

uint64_t scene_delete_requests(struct scene *scene) {
    return fault_store_count(scene->store, FAULT_OP(STORE_DELETE));
}
