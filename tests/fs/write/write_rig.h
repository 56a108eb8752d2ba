/* tests/fs/write/write_rig.h: a writer on a local store, behind a layer of faults. */
#pragma once

#include "tests/support/unit.h"

#include "fs/write/writer.h"
#include "tests/support/fault_store.h"

#define COMMIT_1 "t/_delta_log/00000000000000000001.json"
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, write_rig_open, write_rig_close)

struct write_rig {
    char *folder, *staging;
    struct source source;
    struct store *store; /* the layer of faults */
    struct writer *writer;
    struct err err;
};

int write_rig_open(void **state);
/* Fails the test if an upload or a staging file is left. */
int write_rig_close(void **state);

/* These go round the faults. */
void rig_put(struct write_rig *rig, const char *key, const void *bytes, size_t length);
struct object rig_head(struct write_rig *rig, const char *key);
void rig_assert_bytes(struct write_rig *rig, const char *key, const void *bytes, size_t length);
void rig_assert_text(struct write_rig *rig, const char *key, const char *text);
/* Every key, each followed by a space. */
void rig_assert_keys(struct write_rig *rig, const char *keys);
size_t rig_count_uploads(struct write_rig *rig);

struct staged *rig_stage(struct write_rig *rig, const char *key, const void *bytes, size_t length);
/* staged_publish(), with the error in the rig. */
int rig_publish(struct write_rig *rig, struct staged *file, const char *key, enum write_mode mode);
/* The caller frees them. */
char *random_bytes(uint64_t seed, size_t length);
