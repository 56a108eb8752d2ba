#include "base/mem.h"
#include "base/pool.h"
#include "gc/delete/audit_log.h"
#include "tests/gc/delete/scene.h"

#include <stdio.h>

static void describe(void *text, const struct audit_entry *entry) {
    buf_printf(text, "%s %s;", entry->outcome, entry->key);
}

static void assert_log(struct scene *scene, const char *prefix, int64_t since_ms,
                       const char *want) {
    struct buf text = {0};
    char *address = xasprintf("%s/%s", scene->store->url, prefix);
    assert_ok(audit_read(scene->state, address, since_ms, describe, &text, &scene->err),
              scene->err);
    assert_string_equal(buf_text(&text), want);
    buf_free(&text);
    free(address);
}

static void append(struct audit_batch *batch, const char *outcome, const char *key) {
    struct err err;
    audit_add(batch, outcome, key, 1, "why");
    assert_ok(audit_flush(batch, &err), err);
}

static void append_raw(const struct scene *scene, const char *text) {
    char *path = xasprintf("%s/audit.log", scene->state);
    FILE *file = fopen(path, "ae");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
    free(path);
}

static void an_intent_shows_only_if_its_own_batch_never_settled_it(void **state) {
    struct scene *scene = *state;
    assert_log(scene, "", 0, "");
    struct audit_batch killed = audit_begin(scene->deleter, "t/");
    struct audit_batch rerun = audit_begin(scene->deleter, "t/");
    append(&killed, AUDIT_INTENDED, "t/a");
    append(&rerun, AUDIT_INTENDED, "t/a");
    append(&rerun, AUDIT_INTENDED, "t/b");
    append(&rerun, "deleted", "t/a");
    assert_log(scene, "", 0, "intended t/a;intended t/b;deleted t/a;");
}

static void entries_are_chosen_by_prefix_and_time(void **state) {
    struct scene *scene = *state;
    struct audit_batch batch = audit_begin(scene->deleter, "t/");
    append(&batch, "deleted", "t/a");
    fake_clock_advance(&scene->time, 1);
    append(&batch, "deleted", "t2/\"b\"\n\x1b");
    assert_log(scene, "t/", 0, "deleted a;");
    assert_log(scene, "", scene->time.now_ms, "deleted t2/\"b\"\n\x1b;");
}

static void half_a_line_hides_nothing_else(void **state) {
    struct scene *scene = *state;
    struct audit_batch batch = audit_begin(scene->deleter, "t/");
    append(&batch, "deleted", "t/a");
    append_raw(scene, "{\"version\":1,\"time");
    append(&batch, "deleted", "t/b");
    assert_log(scene, "", 0, "deleted t/a;deleted t/b;");
}

static void a_log_of_a_newer_release_is_refused(void **state) {
    struct scene *scene = *state;
    append_raw(scene, "{\"version\":2}\n");
    assert_fails(audit_read(scene->state, "", 0, describe, NULL, &scene->err), scene->err,
                 ERR_UNSUPPORTED, "newer release");
}

enum { WRITERS = 4, BATCHES = 3, LINES = 200 };

static void *write_batches(void *argument) {
    const struct scene *scene = argument;
    struct audit_batch batch = audit_begin(scene->deleter, "t/");
    for (size_t i = 1; i <= (size_t)BATCHES * LINES; i++) {
        struct err err;
        audit_add(&batch, "deleted", scene_key(i).text, 1, "why");
        if (i % LINES == 0)
            assert_ok(audit_flush(&batch, &err), err);
    }
    return NULL;
}

static void writers_do_not_tear_each_others_lines(void **state) {
    struct scene *scene = *state;
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        threads[i] = thread_start("writer", write_batches, scene);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(scene_audited(scene, "deleted"), WRITERS * BATCHES * LINES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(an_intent_shows_only_if_its_own_batch_never_settled_it),
        SCENE_TEST(entries_are_chosen_by_prefix_and_time),
        SCENE_TEST(half_a_line_hides_nothing_else),
        SCENE_TEST(a_log_of_a_newer_release_is_refused),
        SCENE_TEST(writers_do_not_tear_each_others_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
