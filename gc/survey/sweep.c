#include "gc/survey/sweep.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/survey/judge.h"
#include "gc/survey/recovery.h"
#include "gc/survey/users.h"

#include <stdlib.h>
#include <unistd.h>

/* After a look for a format's hold, the next waits this many times as long as it took. */
enum { HOLD_REST = 4 };
/* What is put back may be metadata, which names more that must be. */
enum { PUT_BACK_ROUNDS = 4 };

struct sweep {
    struct survey *survey;
    const struct survey_table *table;
    size_t index;
    struct work checks; /* which cannot be cancelled */
    struct shelf_cursor plan;
    struct reading latest; /* zeroed until the table has been read again */
    uint64_t claims_serial;
    int64_t look_us; /* when the next look for a hold is due */
    gc_file_fn gone;
    void *context;
};

static int next_file(void *context, struct doomed_file *out, struct err *err) {
    struct sweep *sweep = context;
    const struct shelf_item *item = shelf_next(&sweep->plan);
    if (!item)
        return inventory_check(sweep->survey->inventory, err);
    *out = (struct doomed_file){.object = item->object,
                                .reason = item->reason,
                                .stage = (unsigned)item->rank,
                                .versions = item->versions};
    return 1;
}

static void file_gone(void *context, const struct object *object) {
    struct sweep *sweep = context;
    if (sweep->gone)
        sweep->gone(sweep->context, object);
}

static int own_tip_moved(struct sweep *sweep, bool *moved, struct err *err) {
    const struct table_place *place = &sweep->table->place;
    const char *tip = (sweep->latest.format ? &sweep->latest : &sweep->table->reading)->table.tip;
    *moved = sweep->table->role != ROLE_DROPPED;
    return tip ? place->format->tip_moved(place->source->store, sweep->checks.priority, place->root,
                                          tip, moved, err)
               : 0;
}

static int read_again(struct sweep *sweep, struct err *err) {
    struct record record;
    reading_free(&sweep->latest);
    int rc = survey_open_record(sweep->survey, sweep->table, &sweep->checks, &sweep->latest,
                                &record, err);
    record_close(&record);
    return rc;
}

static void name_needed_files(struct sweep *sweep, struct record *record, struct strings *named) {
    const struct survey_table *table = sweep->table;
    /* Versions that have been added since can only let more go, so the plan's facts still do. */
    struct bench bench = {sweep->survey, table, &table->reading.table, &table->facts, record};
    struct ref_group refs = {0};
    struct shelf_cursor plan;
    shelf_open(&plan, sweep->survey->inventory, SHELF_DOOMED, sweep->index, "");
    for (const struct shelf_item *item; (item = shelf_next(&plan));) {
        record_refs_of(record, item->object.key, &refs);
        if (judge_file(&bench, &item->object, &refs).verdict.needed)
            strings_add(named, item->object.key);
    }
    shelf_close(&plan);
    ref_group_free(&refs);
    recovery_name_needed(sweep->survey, table, record, named);
}

static int check_plan_holds(const struct sweep *sweep, struct err *err) {
    const struct reading *was = &sweep->table->reading;
    const struct format_table *now = &sweep->latest.table;
    const char *why = NULL;
    if (now->not_a_table)
        why = "it has been dropped";
    else if (now->refused || now->held)
        why = now->refused ? now->refused : now->held;
    else if (now->refused_to_delete)
        why = now->refused_to_delete;
    else if (now->version < was->table.version ||
             sweep->latest.numbers.lineage != was->numbers.lineage)
        why = "its history was rewritten, or had to be read afresh";
    else if (now->retention_ms > was->table.retention_ms)
        why = "its retention has grown";
    else if (!was->format->never_restores && now->horizon_ms > was->table.horizon_ms &&
             classify_after(now->horizon_ms, sweep->table->facts.retain_ms) > sweep->survey->now_ms)
        why = "versions came and went unseen";
    if (!why)
        return 0;
    enum err_code code = sweep->latest.failure.code;
    if (code == ERR_NONE || code == ERR_NOT_FOUND)
        code = ERR_STALE;
    return err_set(err, now->not_a_table ? ERR_NOT_FOUND : code,
                   "the table %s changed while it was being vacuumed: %s",
                   rules_table_name(sweep->table->place.root), why);
}

static int judge_again(struct sweep *sweep, struct strings *named, struct err *err) {
    if (sweep->table->role == ROLE_DROPPED) {
        recovery_name_needed(sweep->survey, sweep->table, NULL, named);
        return inventory_check(sweep->survey->inventory, err);
    }
    struct record record;
    int rc = survey_open_record(sweep->survey, sweep->table, &sweep->checks, &sweep->latest,
                                &record, err);
    if (rc == 0) {
        name_needed_files(sweep, &record, named);
        rc = record_check(&record, err);
    }
    record_close(&record);
    if (rc < 0 || inventory_check(sweep->survey->inventory, err) < 0)
        return -1;
    return check_plan_holds(sweep, err);
}

static int recheck_once(struct sweep *sweep, bool *moved, struct strings *named, struct err *err) {
    if (own_tip_moved(sweep, moved, err) < 0 || (*moved && read_again(sweep, err) < 0))
        return -1;
    uint64_t serial;
    int rc = claims_refresh(sweep->survey, sweep->index, *moved, &sweep->checks, &serial, err);
    *moved |= serial != sweep->claims_serial;
    sweep->claims_serial = serial;
    /* One table that cannot be asked must not hide what the others have said. */
    return *moved && judge_again(sweep, named, err) < 0 ? -1 : rc;
}

/* Even with a damaged catalog it must say whether a file that has gone is needed again. */
static int recheck(void *context, bool *moved, struct strings *named, struct err *err) {
    struct sweep *sweep = context;
    struct catalog *catalog = sweep->survey->gc->catalog;
    uint64_t damage = catalog_damage_count(catalog);
    if (recheck_once(sweep, moved, named, err) == 0)
        return 0;
    if (catalog_damage_count(catalog) != damage) {
        struct err ignored;
        *moved = true;
        judge_again(sweep, named, &ignored);
    }
    return -1;
}

static int find_hold(void *context, char **reason, struct err *err) {
    struct sweep *sweep = context;
    struct survey *survey = sweep->survey;
    const struct table_place *place = &sweep->table->place;
    int64_t start_us = gc_steady_us(survey->gc);
    if (!place->format->find_hold || start_us < sweep->look_us)
        return 0;
    struct format_scan scan =
        reading_scan(place, &(struct reading_terms){.policy = survey->terms.policy,
                                                    .now_ms = survey->now_ms,
                                                    .work = &sweep->checks});
    int rc = place->format->find_hold(&scan, reason, err);
    int64_t end_us = gc_steady_us(survey->gc);
    sweep->look_us = end_us + HOLD_REST * (end_us - start_us);
    return rc;
}

static int run_job(struct sweep *sweep, const struct delete_terms *terms, bool waited,
                   struct delete_result *out, struct err *err) {
    struct survey *survey = sweep->survey;
    const struct survey_table *table = sweep->table;
    /* What another sweep has deleted since the listing must not be counted again. */
    bool stale = waited || gc_note(survey->gc, &table->place, NOTE_SWEPT_US) > survey->listed_us;
    const char *prunable = table->place.format->prune_below;
    char *prune_below = prunable ? xasprintf("%s%s", table->place.root, prunable) : NULL;
    struct delete_job job = {
        .table = table->home,
        .prune_below = prune_below,
        .policy = survey->terms.policy,
        .trash_ms = rules_trash_ms(survey->terms.policy, table->place.format->name),
        .progress = &survey->terms.work->progress,
        .terms = terms,
        .count = table->doomed,
        .listed_us = stale ? survey->listed_us - DAY_MS * 1000 : survey->listed_us,
        .context = sweep,
        .next = next_file,
        .recheck = recheck,
        .find_hold = find_hold,
        .gone = file_gone,
    };
    int rc = deleter_run(survey->gc->deleter, &job, out, err);
    free(prune_below);
    return rc;
}

int sweep_table(struct survey *survey, struct survey_table *table, const struct delete_terms *terms,
                gc_file_fn gone, void *context, struct delete_result *out, struct err *err) {
    struct gc *gc = survey->gc;
    *out = (struct delete_result){0};
    bool writable = (survey_understands(table) || table->role == ROLE_DROPPED) &&
                    (table->facts.held_until_ms != FORMAT_OPEN || table->held);
    if (writable && users_write_notes(survey, table, err) < 0)
        return -1;
    if (table->doomed == 0)
        return 0;
    bool waited = false;
    char *name = xasprintf("sweep %s %s", gc->source->store->identity, table->home);
    int lock = catalog_lock(gc->catalog, name, survey->terms.work, &waited, err);
    free(name);
    if (lock < 0)
        return -1;

    struct sweep sweep = {.survey = survey,
                          .table = table,
                          .index = (size_t)(table - survey->tables),
                          .gone = gone,
                          .context = context};
    work_init(&sweep.checks, NULL, survey->terms.work->priority);
    shelf_open(&sweep.plan, survey->inventory, SHELF_DOOMED, sweep.index, "");
    int rc = run_job(&sweep, terms, waited, out, err);
    shelf_close(&sweep.plan);
    work_destroy(&sweep.checks);
    reading_free(&sweep.latest);
    if (out->deleted.files > 0) {
        gc_set_note(gc, &table->place, NOTE_SWEPT_US, gc_steady_us(gc));
        gc->sweeps++;
    }
    close(lock);

    table->report.deleted = out->deleted;
    table->report.trashed = out->trashed;
    table->report.trashed_until_ms = out->trashed_until_ms;
    for (size_t i = 0; i < out->notes.count; i++)
        strings_add(&table->report.notes, out->notes.items[i]);
    return rc;
}

/* What has been put back in each table, over several surveys. */
struct put_back {
    struct put_back_table {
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
    *ARRAY_ADD(all->tables, all->count) = (struct put_back_table){.home = xstrdup(home)};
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
        bool failed = recovery_put_back(survey, table, done, &err) < 0;
        if (failed && trouble->code == ERR_NONE)
            *trouble = err;
        any |= !failed || done->files > before;
    }
    survey->gc->sweeps += any;
    return any;
}

int sweep_prepare(struct gc *gc, const char *prefix, const struct survey_terms *terms,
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
            table->doomed = 0;
    }
    for (size_t i = 0; i < all.count; i++)
        free(all.tables[i].home);
    free(all.tables);
    return rc;
}
