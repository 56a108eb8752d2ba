#include "base/mem.h"
#include "base/pool.h"
#include "gc/delete/audit_log.h"
#include "tests/gc/delete/rig.h"

#include <stdio.h>

static void describe(void *text, const struct audit_entry *entry) {
    buf_printf(text, "%s %s;", entry->outcome, entry->key);
}

static void assert_log(struct rig *rig, const char *prefix, int64_t since_ms, const char *want) {
    struct buf text = {0};
    assert_ok(audit_log_read(rig->deleter, prefix, since_ms, describe, &text, &rig->err), rig->err);
    assert_string_equal(buf_text(&text), want);
    buf_free(&text);
}

static void append(struct audit_batch *batch, const char *outcome, const char *key) {
    struct err err;
    audit_add(batch, outcome, key, 1, "why");
    assert_ok(audit_flush(batch, &err), err);
}

static void append_raw(const struct rig *rig, const char *text) {
    char *path = xasprintf("%s/audit.log", rig->state);
    FILE *file = fopen(path, "ae");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
    free(path);
}

static void an_intent_shows_only_if_its_own_batch_never_settled_it(void **state) {
    struct rig *rig = *state;
    assert_log(rig, "", 0, "");
    struct audit_batch killed = audit_begin(rig->deleter, "t/");
    struct audit_batch rerun = audit_begin(rig->deleter, "t/");
    append(&killed, AUDIT_INTENDED, "t/a");
    append(&rerun, AUDIT_INTENDED, "t/a");
    append(&rerun, AUDIT_INTENDED, "t/b");
    append(&rerun, "deleted", "t/a");
    assert_log(rig, "", 0, "intended t/a;intended t/b;deleted t/a;");
}

static void entries_are_chosen_by_prefix_and_time(void **state) {
    struct rig *rig = *state;
    struct audit_batch batch = audit_begin(rig->deleter, "t/");
    append(&batch, "deleted", "t/a");
    fake_clock_advance(&rig->time, 1);
    append(&batch, "deleted", "t2/\"b\"\n\x1b");
    assert_log(rig, "t/", 0, "deleted t/a;");
    assert_log(rig, "", rig->time.now_ms, "deleted t2/\"b\"\n\x1b;");
}

static void half_a_line_hides_nothing_else(void **state) {
    struct rig *rig = *state;
    struct audit_batch batch = audit_begin(rig->deleter, "t/");
    append(&batch, "deleted", "t/a");
    append_raw(rig, "{\"version\":1,\"time");
    append(&batch, "deleted", "t/b");
    assert_log(rig, "", 0, "deleted t/a;deleted t/b;");
}

static void a_log_of_a_newer_release_is_refused(void **state) {
    struct rig *rig = *state;
    append_raw(rig, "{\"version\":2}\n");
    assert_fails(audit_log_read(rig->deleter, "", 0, describe, NULL, &rig->err), rig->err,
                 ERR_UNSUPPORTED, "newer release");
}

enum { WRITERS = 4, BATCHES = 3, LINES = 200 };

static void *write_batches(void *argument) {
    const struct rig *rig = argument;
    struct audit_batch batch = audit_begin(rig->deleter, "t/");
    for (size_t i = 1; i <= (size_t)BATCHES * LINES; i++) {
        struct err err;
        audit_add(&batch, "deleted", rig_key(i).text, 1, "why");
        if (i % LINES == 0)
            assert_ok(audit_flush(&batch, &err), err);
    }
    return NULL;
}

static void writers_do_not_tear_each_others_lines(void **state) {
    struct rig *rig = *state;
    pthread_t threads[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        threads[i] = thread_start("writer", write_batches, rig);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(rig_audited(rig, "deleted"), WRITERS * BATCHES * LINES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_intent_shows_only_if_its_own_batch_never_settled_it),
        RIG_TEST(entries_are_chosen_by_prefix_and_time),
        RIG_TEST(half_a_line_hides_nothing_else),
        RIG_TEST(a_log_of_a_newer_release_is_refused),
        RIG_TEST(writers_do_not_tear_each_others_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
