#include "gc/delete/sweep.h"

#include "base/mem.h"
#include "gc/delete/hold.h"
#include "gc/plan/checks.h"
#include "gc/plan/judge.h"
#include "gc/plan/leftovers.h"
#include "gc/plan/trash_review.h"
#include "gc/plan/users.h"

#include <stdlib.h>
#include <unistd.h>

/* After a look for a format's hold, the next waits this many times as long as it took. */
enum { HOLD_REST = 4 };

struct sweep {
    struct survey *survey;
    const struct survey_table *table;
    size_t index;
    struct work checks; /* which cannot be cancelled */
    struct file_set_cursor plan;
    struct table_read latest; /* zeroed until the table has been read again */
    uint64_t claims_serial;
    int64_t look_us; /* when the next look for a hold is due */
    gc_file_fn gone;
    void *context;
};

static int next_file(void *context, struct planned_file *out, struct err *err) {
    struct sweep *sweep = context;
    const struct file_set_item *item = file_set_next(&sweep->plan);
    if (!item)
        return inventory_check(sweep->survey->inventory, err);
    *out = (struct planned_file){.object = item->object,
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
    const char *tip = (sweep->latest.format ? &sweep->latest : &sweep->table->read)->table.tip;
    struct read_terms terms = {.policy = sweep->survey->terms.policy, .work = &sweep->checks};
    *moved = !survey_is_leftover(sweep->table);
    return tip ? table_tip_moved(sweep->survey->gc, place, &terms, tip, TIP_CAREFUL, moved, err)
               : 0;
}

static int read_again(struct sweep *sweep, struct err *err) {
    struct record record;
    table_read_free(&sweep->latest);
    int rc = survey_open_record(sweep->survey, sweep->table, &sweep->checks, &sweep->latest,
                                &record, err);
    record_close(&record);
    return rc;
}

static void name_needed_files(struct sweep *sweep, struct record *record, struct strings *named) {
    const struct survey_table *table = sweep->table;
    /* Newer versions can only let more files go, so the facts of the plan are still safe to use. */
    struct judge_context judge = {sweep->survey, table,  &table->read.table,
                                  &table->facts, record, table->rules.reclaim};
    struct ref_group refs = {0};
    struct file_set_cursor plan;
    file_set_open(&plan, sweep->survey->inventory, SET_PLANNED, sweep->index, "");
    for (const struct file_set_item *item; (item = file_set_next(&plan));) {
        if (record)
            record_refs_of(record, item->object.key, &refs);
        if (judge_file(&judge, &item->object, &refs).verdict.needed)
            strings_add(named, item->object.key);
    }
    file_set_close(&plan);
    ref_group_free(&refs);
    trash_review_name_needed(sweep->survey, table, record, named);
}

static int check_plan_holds(const struct sweep *sweep, struct err *err) {
    const struct table_read *was = &sweep->table->read;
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
    else if (now->retention_ms > was->table.retention_ms ||
             (sweep->table->cleanup.before > 0 &&
              now->log_retention_ms > was->table.log_retention_ms))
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
    if (survey_is_leftover(sweep->table)) {
        name_needed_files(sweep, NULL, named);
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

/* If the index turns out to be damaged, it is rebuilt to learn whether a deleted file is needed. */
static int recheck(void *context, bool *moved, struct strings *named, struct err *err) {
    struct sweep *sweep = context;
    struct ref_index *index = sweep->survey->gc->index;
    uint64_t damage = ref_index_damage_count(index);
    if (recheck_once(sweep, moved, named, err) == 0)
        return 0;
    if (ref_index_damage_count(index) != damage) {
        struct err ignored;
        *moved = true;
        judge_again(sweep, named, &ignored);
    }
    return -1;
}

static int find_formats_hold(struct sweep *sweep, char **reason, struct err *err) {
    struct survey *survey = sweep->survey;
    const struct table_place *place = &sweep->table->place;
    int64_t start_us = gc_steady_us(survey->gc);
    if (start_us < sweep->look_us)
        return 0;
    struct format_scan scan =
        table_read_scan(place, &(struct read_terms){.policy = survey->terms.policy,
                                                    .now_ms = survey->now_ms,
                                                    .work = &sweep->checks});
    int rc = leftovers_check_jobs(survey, sweep->table, reason, err);
    if (rc == 0 && !*reason && place->format->find_hold)
        rc = place->format->find_hold(&scan, reason, err);
    int64_t end_us = gc_steady_us(survey->gc);
    sweep->look_us = end_us + HOLD_REST * (end_us - start_us);
    return rc;
}

static int find_hold(void *context, char **reason, struct err *err) {
    struct sweep *sweep = context;
    if (find_formats_hold(sweep, reason, err) < 0)
        return -1;
    return *reason ? 0 : checks_rules_again(sweep->survey, sweep->table, reason, err);
}

static int run_job(struct sweep *sweep, const struct delete_terms *terms, bool waited,
                   struct delete_result *out, struct err *err) {
    struct survey *survey = sweep->survey;
    const struct survey_table *table = sweep->table;
    /* What another sweep has deleted since the listing must not be counted again. */
    bool stale = waited ||
                 table_state(survey->gc->states, &table->place, STATE_SWEPT_US) > survey->listed_us;
    const char *prunable = table->place.format->prune_below;
    if (table->role == ROLE_JOB)
        prunable = "";
    char *prune_below = prunable ? xasprintf("%s%s", table->home, prunable) : NULL;
    struct delete_job job = {
        .table = table->home,
        .prune_below = prune_below,
        .policy = survey->terms.policy,
        .trash_ms =
            rules_trash_ms(survey->terms.policy, table->place.root, table->place.format->name),
        .progress = &survey->terms.work->progress,
        .terms = terms,
        .count = table->planned,
        .shares_trash = table->role == ROLE_JOB,
        .in_order = table->cleanup.before > 0,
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

static int write_user_notes(struct survey *survey, const struct survey_table *table,
                            struct err *err) {
    struct deleter *deleter = survey->gc->deleter;
    struct note_plan plan;
    users_plan_notes(survey, table, &plan);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < plan.keys.count; i++)
        if (deleter_put(deleter, STORE_BACKGROUND, plan.keys.items[i], plan.texts.items[i], err) <
            0)
            rc = err_prefix(err, "cannot note that %s uses the files of %s", plan.users.items[i],
                            rules_table_name(table->home));
    if (rc == 0)
        deleter_discard(deleter, table->home, &plan.spent);
    strings_free(&plan.keys);
    strings_free(&plan.texts);
    strings_free(&plan.users);
    strings_free(&plan.spent);
    return rc;
}

int sweep_table(struct survey *survey, struct survey_table *table, const struct delete_terms *terms,
                gc_file_fn gone, void *context, struct delete_result *out, struct err *err) {
    struct gc *gc = survey->gc;
    *out = (struct delete_result){0};
    bool writable = (survey_understands(table) || survey_is_leftover(table)) &&
                    (table->facts.held_until_ms != FORMAT_OPEN || table->held);
    if (writable && table->role != ROLE_JOB && write_user_notes(survey, table, err) < 0)
        return -1;
    if (writable)
        hold_discard_expired(gc, survey->rulebook, table->home);
    if (table->planned == 0)
        return 0;
    bool waited = false;
    char *name = xasprintf("sweep %s %s", gc->source->store->identity, table->home);
    int lock = ref_index_lock(gc->index, name, survey->terms.work, &waited, err);
    free(name);
    if (lock < 0)
        return -1;

    struct sweep sweep = {.survey = survey,
                          .table = table,
                          .index = (size_t)(table - survey->tables),
                          .gone = gone,
                          .context = context};
    work_init(&sweep.checks, NULL, survey->terms.work->priority);
    file_set_open(&sweep.plan, survey->inventory, SET_PLANNED, sweep.index, "");
    int rc = run_job(&sweep, terms, waited, out, err);
    file_set_close(&sweep.plan);
    work_destroy(&sweep.checks);
    table_read_free(&sweep.latest);
    if (out->deleted.files > 0) {
        table_state_set(gc->states, &table->place, STATE_SWEPT_US, gc_steady_us(gc));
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
