/* tests/fs/tree/bench.h: a tree over a local folder, with a fake clock and injectable faults. */
#pragma once

#include "fs/tree/cursor.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fault_store.h"

struct bench {
    char *folder;
    struct fake_clock clock;
    struct source source;
    struct tree tree;
    struct buf text;
};

/* cmocka's set-up and tear-down. The TTL is a minute, and the tree is not left locked. */
int bench_open(void **state);
int bench_close(void **state);
#define bench_test(test) cmocka_unit_test_setup_teardown(test, bench_open, bench_close)

/* Changes the store behind the tree's back. */
void bench_put(struct bench *bench, const char *key, const char *text);
void bench_remove(struct bench *bench, const char *key);
void bench_pass(struct bench *bench, int64_t ms);
/* The requests since the last call, once all have ended. */
uint64_t bench_requests(struct bench *bench);

/* Looks up each name of a path as the kernel would, which goes on knowing the nodes. `out` may be
 * NULL, and its node is not held. */
int bench_lookup(struct bench *bench, const char *path, bool may_wait, struct found *out);
struct node *bench_node(struct bench *bench, const char *path);
/* A folder's names, each followed by a space, until the next call. */
const char *bench_list(struct bench *bench, const char *path);
