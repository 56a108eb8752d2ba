#include "tests/fs/write/write_rig.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <unistd.h>

int write_rig_open(void **state) {
    struct write_rig *rig = xcalloc(1, sizeof *rig);
    rig->folder = temp_folder_new();
    rig->staging = temp_folder_new();
    struct source_options options = {.io_timeout_ms = MINUTE_MS};
    assert_ok(source_open(&rig->source, rig->folder, &options, clock_system(), &rig->err),
              rig->err);
    rig->store = rig->source.store = fault_store_wrap(rig->source.store);
    assert_ok(
        writer_open(&rig->writer, rig->staging, &rig->source, NULL, clock_system(), &rig->err),
        rig->err);
    *state = rig;
    return 0;
}

int write_rig_close(void **state) {
    struct write_rig *rig = *state;
    fault_store_clear(rig->store);
    writer_close(rig->writer);
    assert_int_equal(rig_count_uploads(rig), 0);
    assert_int_equal(rmdir(rig->staging), 0);
    source_close(&rig->source);
    temp_folder_remove(rig->folder);
    free(rig->staging);
    free(rig);
    return 0;
}

void rig_put(struct write_rig *rig, const char *key, const void *bytes, size_t length) {
    assert_ok(store_put(fault_store_inner(rig->store), STORE_WAITED, key, bytes, length,
                        (struct store_condition){0}, NULL, &rig->err),
              rig->err);
}

struct object rig_head(struct write_rig *rig, const char *key) {
    struct object object = {0};
    assert_ok(store_head(fault_store_inner(rig->store), STORE_WAITED, key, &object, &rig->err),
              rig->err);
    return object;
}

void rig_assert_bytes(struct write_rig *rig, const char *key, const void *bytes, size_t length) {
    struct buf content = {0};
    assert_ok(store_read(fault_store_inner(rig->store), STORE_WAITED, key, NULL, GIB, &content,
                         NULL, &rig->err),
              rig->err);
    assert_int_equal(content.length, length);
    assert_true(memcmp(buf_text(&content), bytes, length) == 0);
    buf_free(&content);
}

void rig_assert_text(struct write_rig *rig, const char *key, const char *text) {
    rig_assert_bytes(rig, key, text, strlen(text));
}

static int add_keys(void *keys, struct listing *page, struct err *err) {
    (void)err;
    for (size_t i = 0; i < page->count; i++)
        buf_printf(keys, "%s ", page->objects[i].key);
    return 0;
}

void rig_assert_keys(struct write_rig *rig, const char *keys) {
    struct buf found = {0};
    assert_ok(store_list(fault_store_inner(rig->store), STORE_WAITED, "", false, NULL, add_keys,
                         &found, &rig->err),
              rig->err);
    assert_string_equal(buf_text(&found), keys);
    buf_free(&found);
}

size_t rig_count_uploads(struct write_rig *rig) {
    struct store_request request = {.op = STORE_LIST_UPLOADS, .key = ""};
    assert_ok(store_run(fault_store_inner(rig->store), &request, &rig->err), rig->err);
    size_t count = request.versions.page.count;
    version_page_free(&request.versions.page);
    return count;
}

struct staged *rig_stage(struct write_rig *rig, const char *key, const void *bytes, size_t length) {
    struct staged *file = NULL;
    assert_ok(staged_create(rig->writer, key, &file, &rig->err), rig->err);
    assert_ok(staged_write(file, 0, bytes, length, &rig->err), rig->err);
    return file;
}

int rig_publish(struct write_rig *rig, struct staged *file, const char *key, enum write_mode mode) {
    struct object object;
    if (staged_publish(file, key, mode, &object, &rig->err) < 0)
        return -1;
    struct object stored = rig_head(rig, key);
    assert_string_equal(object.etag, stored.etag);
    assert_int_equal(object.size, stored.size);
    object_free(&stored);
    object_free(&object);
    return 0;
}

char *random_bytes(uint64_t seed, size_t length) {
    char *bytes = xmalloc(length);
    /* Repeating is quick under a sanitizer, and with a prime period no two parts are alike. */
    enum { PERIOD = 65537 };
    rng_fill(&(struct rng){seed}, bytes, length < PERIOD ? length : PERIOD);
    for (size_t at = PERIOD; at < length; at += PERIOD)
        memcpy(bytes + at, bytes, length - at < PERIOD ? length - at : PERIOD);
    return bytes;
}
