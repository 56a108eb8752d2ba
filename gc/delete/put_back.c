#include "gc/delete/put_back.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/delete/audit_log.h"
#include "gc/delete/restore.h"

#include <stdlib.h>

/* What is put back may be metadata, which names more files that must be put back. */
enum { PUT_BACK_ROUNDS = 4 };

struct putting_back {
    struct survey *survey;
    struct trash_batch batch;
    struct err *outcomes; /* for each file of the batch; ERR_EXISTS if there was nothing to do */
};

static void put_back_file(void *context, size_t index) {
    const struct putting_back *job = context;
    const struct trashed_file *file = &job->batch.manifest.files[index];
    struct err *outcome = &job->outcomes[index];
    if (!key_set_has(&job->survey->wanted, file->object.key))
        outcome->code = ERR_EXISTS;
    else if (restore_file(job->survey->gc->source->store, &job->batch, file, outcome) == 0)
        outcome->code = ERR_NONE;
}

/* The copies stay until they expire: another host may be about to delete these very files again. */
static int put_back_batch(struct survey *survey, const char *home, const char *key,
                          struct gc_tally *done, struct err *err) {
    struct deleter *deleter = survey->gc->deleter;
    struct putting_back job = {.survey = survey};
    if (trash_batch_load_manifest(&job.batch, deleter->store, home, key, err) < 0)
        return -1;
    size_t count = job.batch.manifest.count;
    job.outcomes = xcalloc(count + 1, sizeof *job.outcomes);
    work_each_request(count, put_back_file, &job);

    struct audit_batch audit = audit_begin(deleter, home);
    int rc = 0;
    for (size_t i = 0; i < count; i++) {
        const struct object *object = &job.batch.manifest.files[i].object;
        const struct err *outcome = &job.outcomes[i];
        if (outcome->code == ERR_NONE) {
            deleter_announce(deleter, object->key, true);
            audit_add(&audit, "restored", object->key, object->size, "a table needs it");
            tally_add(done, (struct gc_tally){1, object->size});
            key_set_remove(&survey->wanted, object->key);
        } else if (outcome->code != ERR_EXISTS && rc == 0) {
            rc = err_set(err, ERR_IO, "cannot put back %s, which a table needs: %s", object->key,
                         outcome->msg);
        }
    }
    audit_flush_or_warn(&audit);
    free(job.outcomes);
    trash_batch_free(&job.batch);
    return rc;
}

/* The newest batch goes first, in case one key was trashed twice. */
static int put_back_table(struct survey *survey, struct survey_table *table, struct gc_tally *done,
                          struct err *err) {
    int rc = 0;
    for (size_t i = table->wanted_manifests.count; i-- > 0;) {
        struct err failure;
        if (work_step(survey->terms.work, "putting back", done->files, 0, err) < 0)
            return -1;
        if (put_back_batch(survey, table->home, table->wanted_manifests.items[i], done, &failure) <
                0 &&
            rc == 0) {
            *err = failure;
            rc = -1;
        }
    }
    return rc;
}

/* What has been put back in each table, over several surveys. */
struct put_back {
    struct table_tally {
        char *home;
        struct gc_tally done;
    } * tables;
    size_t count;
};

static struct gc_tally *tally_of(struct put_back *all, const char *home, bool add) {
    for (size_t i = 0; i < all->count; i++)
        if (text_equal(all->tables[i].home, home))
            return &all->tables[i].done;
    if (!add)
        return NULL;
    *ARRAY_ADD(all->tables, all->count) = (struct table_tally){.home = xstrdup(home)};
    return &all->tables[all->count - 1].done;
}

/* Returns whether the survey is out of date. */
static bool put_back_wanted(struct survey *survey, struct put_back *all, struct err *trouble) {
    bool any = false;
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (table->wanted_manifests.count == 0)
            continue;
        struct gc_tally *done = tally_of(all, table->home, true);
        uint64_t before = done->files;
        struct err err;
        bool failed = put_back_table(survey, table, done, &err) < 0;
        if (failed && trouble->code == ERR_NONE)
            *trouble = err;
        any |= !failed || done->files > before;
    }
    survey->gc->sweeps += any;
    return any;
}

int survey_and_put_back(struct gc *gc, const char *prefix, const struct survey_terms *terms,
                        struct survey **out, struct err *trouble, struct err *err) {
    struct put_back all = {0};
    int rc = survey_run(gc, prefix, terms, out, err);
    for (int round = 0; rc == 0 && round < PUT_BACK_ROUNDS && put_back_wanted(*out, &all, trouble);
         round++) {
        survey_free(*out);
        rc = survey_run(gc, prefix, terms, out, err);
    }
    for (size_t i = 0; rc == 0 && i < (*out)->table_count; i++) {
        struct survey_table *table = &(*out)->tables[i];
        const struct gc_tally *done = table->home ? tally_of(&all, table->home, false) : NULL;
        table->report.put_back = done ? *done : (struct gc_tally){0};
        if (table->wanted_manifests.count > 0)
            table->planned = 0;
    }
    for (size_t i = 0; i < all.count; i++)
        free(all.tables[i].home);
    free(all.tables);
    return rc;
}
