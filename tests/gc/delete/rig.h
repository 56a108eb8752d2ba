/* tests/gc/delete/rig.h: a deleter on a local store with faults, and a table that the test plays.
 * The table is "t/", and file N is "t/NNNN.parquet", whose content is its key. */
#ifndef TARN_TESTS_GC_DELETE_RIG_H
#define TARN_TESTS_GC_DELETE_RIG_H

#include "base/units.h"
#include "gc/deleter.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fault_store.h"
#include "tests/support/unit.h"

struct rig {
    char *folder, *bucket, *state;
    struct fake_clock time;
    struct source source;
    struct store *store;
    struct deleter *deleter;
    struct gc_policy policy;
    struct delete_job job;
    struct delete_result result;
    struct err err;

    struct doomed_file *files; /* file N is needed by version N only */
    size_t count, given;
    struct strings gone;

    unsigned checks;      /* of the tip, so far */
    unsigned commit_at;   /* this check, counted from 1, finds a commit ... */
    struct strings names; /* ... that names these keys, */
    bool unreadable;      /* or that cannot be read */
    bool busy;            /* every check finds a commit that names nothing */

    const char *open_key;
    bool renaming, in_batch;
    struct buf events; /* [ and ] for a batch, c for a check, - and + for a key that changed */
};

/* cmocka fixtures. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

struct short_text rig_key(size_t number);
/* Writes `count` more files, and dooms them. */
void rig_doom(struct rig *rig, size_t count, unsigned stage);
/* Dooms an object that exists. */
void rig_doom_key(struct rig *rig, const char *key, unsigned stage);
/* Runs the job. Afterwards the files are forgotten, and the next to be doomed is number 0 again. */
int rig_run(struct rig *rig);

void rig_put(struct rig *rig, const char *key, const char *text);
/* Whether the object exists and holds `text`; with NULL, whatever it holds. */
bool rig_holds(struct rig *rig, const char *key, const char *text);
/* The keys under the prefix that end so. */
struct strings rig_list(struct rig *rig, const char *prefix, const char *ending);
size_t rig_count(struct rig *rig, const char *prefix, const char *ending);
/* How many entries of the audit log have this outcome. */
size_t rig_audited(struct rig *rig, const char *outcome);
uint64_t rig_delete_requests(struct rig *rig);

#endif
