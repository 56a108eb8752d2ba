#include "gc/survey/recovery.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/delete/audit_log.h"
#include "gc/delete/shared.h"
#include "gc/survey/judge.h"
#include "gc/undo/restore.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MANIFESTS_AT_ONCE = 8 };

/* The question whether one table's trashed files are needed. */
struct inquiry {
    struct survey *survey;
    const struct survey_table *table;
    struct record *record; /* NULL for a dropped table */
    struct table_facts facts;
    struct ref_group refs;
};

/* Whether the pass that trashed the file cannot have known of this reference. A read that was
 * refused names files without their versions, so it counts only for one that was taken as an
 * orphan. */
static bool is_news(const struct format_ref *ref, struct gc_span known) {
    if (ref->first == REF_PROVISIONAL)
        return known.last == GC_UNSET;
    return ref->tentative || ref->last > known.last || ref->last == FORMAT_OPEN;
}

/* A file that a shorter retention than this one took may stay in the trash, but it is not erased.
 */
static bool table_needs(struct inquiry *inquiry, const char *key, struct gc_span known,
                        bool expired) {
    if (!inquiry->record)
        return false;
    struct ref_group *group = &inquiry->refs;
    record_refs_of(inquiry->record, key, group);
    for (size_t i = 0; i < group->count; i++)
        if ((expired || is_news(&group->refs[i], known)) &&
            classify_needed_until(&inquiry->facts, &group->refs[i], 1) > inquiry->facts.now_ms)
            return true;
    return false;
}

/* No reader needs the file of an old version for a newer one's sake, and in a root that has a new
 * table, or none, it would pass for that table's own. */
static bool marks_a_table(const char *key) {
    size_t root_length;
    for (size_t i = 0; i < format_count; i++)
        if (formats[i]->read && formats[i]->recognise(key, &root_length))
            return true;
    return false;
}

static bool is_needed(struct inquiry *inquiry, const char *key, struct gc_span known,
                      bool expired) {
    const struct survey *survey = inquiry->survey;
    size_t number = (size_t)(inquiry->table - survey->tables);
    return !marks_a_table(key) && (table_needs(inquiry, key, known, expired) ||
                                   claims_match(survey, number, key).until_ms > survey->now_ms);
}

static bool is_another_size(uint64_t stated, const struct trashed_file *file) {
    return stated > 0 && stated != file->object.size;
}

/* Whether the file that is needed is another of the same name. A job that left an orphan may have
 * written it again, which shows by its size. A table that was made again at this root does not know
 * the versions that read the trashed file, and either read its own in those or gives another size.
 * It takes the references that is_needed() has just looked up. */
static bool is_namesake(const struct inquiry *inquiry, const struct trashed_file *file) {
    const struct survey *survey = inquiry->survey;
    const char *key = file->object.key;
    struct gc_span known = file->versions;
    bool differs = is_another_size(ref_group_data_size(&inquiry->refs), file);
    if (known.last == GC_UNSET)
        return differs ||
               is_another_size(
                   claims_match(survey, (size_t)(inquiry->table - survey->tables), key).size, file);
    for (size_t i = 0; i < inquiry->refs.count; i++) {
        const struct format_ref *ref = &inquiry->refs.refs[i];
        if (ref->last == known.last)
            return false;
        differs |= ref->last == FORMAT_OPEN && ref->first >= 0 && ref->first <= known.last;
    }
    return differs && !text_holds_uuid(key_name(key));
}

static void inquiry_open(struct inquiry *inquiry, struct survey *survey,
                         const struct survey_table *table, struct record *record) {
    *inquiry =
        (struct inquiry){.survey = survey, .table = table, .record = record, .facts = table->facts};
    if (!record || survey_understands(table))
        return;
    struct rules rules = rules_for(survey->terms.policy, table->place.root,
                                   table->place.format->name, record->numbers.retention_ms);
    inquiry->facts = (struct table_facts){
        .now_ms = survey->now_ms, .retain_ms = rules.retain_ms, .keep_from = GC_UNSET};
}

/* Some manifests, read side by side. */
struct manifests {
    struct survey *survey;
    const char *home;
    char *const *keys;
    struct trash_batch batches[MANIFESTS_AT_ONCE];
    struct err errors[MANIFESTS_AT_ONCE];
};

static void read_manifest(void *context, size_t index) {
    struct manifests *group = context;
    struct err err;
    if (trash_batch_load_manifest(&group->batches[index], group->survey->gc->source->store,
                                  group->home, group->keys[index], &err) < 0)
        group->errors[index] = err;
}

static bool has_expired(const struct survey *survey, const struct survey_table *table,
                        const char *key) {
    bool can_expire = table->role == ROLE_DROPPED || survey_understands(table);
    return can_expire && own_parse(key + strlen(table->home)).expires_ms <= survey->now_ms;
}

/* The copy, or in a versioned bucket the manifest. The caller frees it. */
static char *keeper_of(const struct trash_batch *batch, const struct trashed_file *file) {
    return batch->manifest.by_markers ? xstrdup(batch->key)
                                      : manifest_copy_key(batch->table, batch->key, file->number);
}

static int can_come_back(struct survey *survey, const struct trash_batch *batch,
                         const struct trashed_file *file, const char *keeper, bool *possible,
                         struct err *err) {
    if (batch->manifest.by_markers)
        return restore_is_possible(survey->gc->source->store, batch, file, possible, err);
    *possible = inventory_find(survey->inventory, keeper, NULL);
    return 0;
}

static void keep_batch(struct survey_table *table, const char *manifest_key) {
    char *batch = manifest_batch_of(manifest_key);
    key_set_add(&table->kept_batches, batch);
    free(batch);
}

static int review_batch(struct inquiry *inquiry, struct survey_table *table,
                        const struct trash_batch *batch, int64_t rank, struct err *err) {
    struct survey *survey = inquiry->survey;
    bool expired = has_expired(survey, table, batch->key);
    bool any = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < batch->manifest.count; i++) {
        const struct trashed_file *file = &batch->manifest.files[i];
        const char *key = file->object.key;
        if (inventory_find(survey->inventory, key, NULL))
            continue;
        char *keeper = keeper_of(batch, file);
        char *checksummed = judge_checksummed_key(key);
        bool wanted = false;
        bool needed = is_needed(inquiry, checksummed ? checksummed : key, file->versions, expired);
        if (needed && !checksummed && is_namesake(inquiry, file))
            keep_batch(table, batch->key);
        else if (needed)
            rc = can_come_back(survey, batch, file, keeper, &wanted, err);
        else if (expired)
            inventory_shelve(
                survey->inventory, SHELF_EXPIRING, (size_t)(table - survey->tables),
                &(struct shelf_item){.object = {file->object.key, keeper}, .rank = rank});
        if (wanted && key_set_add(&survey->wanted, key))
            tally_add(&table->wanted, (struct gc_tally){1, file->object.size});
        any |= wanted;
        free(checksummed);
        free(keeper);
    }
    if (any)
        strings_add(&table->wanted_manifests, batch->key);
    /* A vacuum puts the files back and surveys again, and a dry run shows what it would erase then.
     */
    if (any && survey->terms.acts)
        keep_batch(table, batch->key);
    return rc;
}

/* What a manifest that cannot be read lists may be needed, so its copies stay. */
static int review_group(struct inquiry *inquiry, struct survey_table *table,
                        const struct strings *keys, size_t first, struct err *err) {
    struct manifests *group = xcalloc(1, sizeof *group);
    *group = (struct manifests){
        .survey = inquiry->survey, .home = table->home, .keys = keys->items + first};
    size_t count = MIN(keys->count - first, (size_t)MANIFESTS_AT_ONCE);
    work_each_request(count, read_manifest, group);
    int rc = work_step(inquiry->survey->terms.work, "reading the trash", first, keys->count, err);
    for (size_t i = 0; i < count; i++) {
        const struct err *fault = &group->errors[i];
        if (err_may_pass(fault->code)) {
            *err = *fault;
            rc = -1;
        } else if (fault->code != ERR_NONE) {
            keep_batch(table, group->keys[i]);
            if (!table->trash_trouble && fault->code != ERR_NOT_FOUND)
                table->trash_trouble =
                    xasprintf("a part of its trash stays, since it cannot be read: %s", fault->msg);
        } else if (rc == 0) {
            rc = review_batch(inquiry, table, &group->batches[i], (int64_t)(first + i), err);
        }
        trash_batch_free(&group->batches[i]);
    }
    free(group);
    return rc;
}

static struct strings list_manifests(struct survey *survey, const struct survey_table *table,
                                     bool all) {
    struct strings keys = {0};
    char *prefix = xasprintf("%s" OWN_TRASH, table->home);
    struct shelf_cursor cursor;
    shelf_open(&cursor, survey->inventory, SHELF_LISTED, 0, prefix);
    for (const struct shelf_item *item; (item = shelf_next(&cursor));) {
        const char *key = item->object.key;
        if (own_parse(key + strlen(table->home)).kind == OWN_MANIFEST &&
            (all || has_expired(survey, table, key)))
            strings_add(&keys, key);
    }
    shelf_close(&cursor);
    free(prefix);
    return keys;
}

static int review_manifests(struct survey *survey, struct survey_table *table,
                            const struct strings *keys, struct err *err) {
    bool dropped = table->role == ROLE_DROPPED;
    struct record record;
    int rc =
        dropped ? 0 : gc_open_record(survey->gc, &table->place, survey->terms.work, &record, err);
    struct inquiry inquiry;
    inquiry_open(&inquiry, survey, table, dropped ? NULL : &record);
    for (size_t first = 0; rc == 0 && first < keys->count; first += MANIFESTS_AT_ONCE)
        rc = review_group(&inquiry, table, keys, first, err);
    ref_group_free(&inquiry.refs);
    if (!dropped) {
        rc = rc < 0 ? -1 : record_check(&record, err);
        record_close(&record);
    }
    return rc < 0 ? -1 : inventory_check(survey->inventory, err);
}

int recovery_review(struct survey *survey, struct survey_table *table, bool *changed,
                    struct err *err) {
    if (!table->has_trash || table->reading.failure.code != ERR_NONE)
        return 0;
    /* The reaper does not read the whole trash again for files that it did not find there before.
     */
    int64_t sum = (int64_t)(table->wanted_sum + table->absent_sum);
    bool refused = table->role == ROLE_OWNER && !survey_understands(table);
    bool known = survey->terms.background && table->missing.count == 0 &&
                 gc_note(survey->gc, &table->place, NOTE_REVIEWED) == sum;
    struct strings keys = list_manifests(survey, table, refused || (sum != 0 && !known));
    int rc = keys.count > 0 ? review_manifests(survey, table, &keys, err) : 0;
    strings_free(&keys);
    bool kept = table->kept_batches.tree != NULL;
    gc_set_note(survey->gc, &table->place, NOTE_REVIEWED,
                rc == 0 && !kept && table->wanted.files == 0 ? sum : GC_UNSET);
    *changed |= kept || table->wanted.files > 0;
    return rc;
}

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
    struct err unlogged;
    if (audit_flush(&audit, &unlogged) < 0)
        log_warn("%s", unlogged.msg);
    free(job.outcomes);
    trash_batch_free(&job.batch);
    return rc;
}

/* The newest first, in case a key was trashed twice. */
int recovery_put_back(struct survey *survey, struct survey_table *table, struct gc_tally *done,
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

void recovery_name_needed(struct survey *survey, const struct survey_table *table,
                          struct record *record, struct strings *named) {
    struct inquiry inquiry;
    inquiry_open(&inquiry, survey, table, record);
    struct shelf_cursor cursor;
    shelf_open(&cursor, survey->inventory, SHELF_EXPIRING, (size_t)(table - survey->tables), "");
    for (const struct shelf_item *item; (item = shelf_next(&cursor));)
        if (is_needed(&inquiry, item->object.key, item->versions, true))
            strings_add(named, item->object.etag);
    shelf_close(&cursor);
    ref_group_free(&inquiry.refs);
}
