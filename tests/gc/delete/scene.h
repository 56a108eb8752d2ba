/* tests/gc/delete/scene.h: a deleter on a local store with faults, and a table that the test plays.
 * The table is "t/", and file N is "t/NNNN.parquet", whose content is its key. */
#pragma once

#include "base/units.h"
#include "gc/delete/job.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fault_store.h"
#include "tests/support/unit.h"

struct scene {
    char *folder, *bucket, *state;
    struct fake_clock time;
    struct source source;
    struct store *store;
    struct deleter *deleter;
    struct gc_policy policy;
    struct delete_job job;
    struct delete_result result;
    struct err err;

    struct planned_file *files; /* file N is needed by version N only */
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
int scene_set_up(void **state);
int scene_tear_down(void **state);
#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_set_up, scene_tear_down)

struct short_text scene_key(size_t number);
/* Writes `count` more files, and dooms them. */
void scene_doom(struct scene *scene, size_t count, unsigned stage);
/* Dooms an object that exists. */
void scene_doom_key(struct scene *scene, const char *key, unsigned stage);
/* Runs the job. Afterwards the files are forgotten, and the next to be planned is number 0 again.
 */
int scene_run(struct scene *scene);

void scene_put(struct scene *scene, const char *key, const char *text);
/* Whether the object exists and holds `text`; with NULL, whatever it holds. */
bool scene_holds(struct scene *scene, const char *key, const char *text);
/* The keys under the prefix that end so. */
struct strings scene_list(struct scene *scene, const char *prefix, const char *ending);
size_t scene_count(struct scene *scene, const char *prefix, const char *ending);
/* How many entries of the audit log have this outcome. */
size_t scene_audited(struct scene *scene, const char *outcome);
uint64_t scene_delete_requests(struct scene *scene);
