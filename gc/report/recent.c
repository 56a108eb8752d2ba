#include "gc/report/recent.h"

#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/roster.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* While no table in it moves, a survey serves this many times as long as it took, or a second. */
enum { SLOTS = 8, REUSE = 10 };

struct slot {
    bool busy;    /* `survey` and what follows it belong to the thread that set this */
    bool filling; /* a survey is under way, which may take long */
    char *prefix; /* NULL if the slot is empty */
    uint64_t policy;
    struct survey *survey;
    uint64_t sweeps;
    int64_t expires_us;
};

struct recent {
    struct lock lock;
    struct slot slots[SLOTS];
};

struct recent *recent_new(void) {
    struct recent *recent = xcalloc(1, sizeof *recent);
    lock_init(&recent->lock, LOCK_RECENT_SURVEYS);
    return recent;
}

static void empty_slot(struct slot *slot) {
    survey_free(slot->survey);
    free(slot->prefix);
    *slot = (struct slot){0};
}

void recent_free(struct recent *recent) {
    for (size_t i = 0; i < SLOTS; i++)
        empty_slot(&recent->slots[i]);
    lock_destroy(&recent->lock);
    free(recent);
}

static uint64_t mix(uint64_t hash, const char *text, int64_t number) {
    hash = XXH3_64bits_withSeed(&number, sizeof number, hash);
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, hash);
}

static uint64_t mix_overrides(uint64_t hash, const struct gc_override *overrides, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct gc_override *override = &overrides[i];
        hash = mix(mix(hash, override->prefix, override->retain_ms), NULL, override->exclude);
        hash = mix(mix(hash, NULL, override->orphan_age_ms), NULL, override->keep_versions);
        hash = mix(mix(hash, NULL, override->only_lengthens), NULL, override->trash_ms);
        hash = mix(mix(hash, NULL, override->reclaim), NULL, override->trust_newest_metadata);
    }
    return hash;
}

/* A hash of every setting that can change a file's class. */
static uint64_t fingerprint(const struct gc_policy *policy) {
    const int64_t numbers[] = {policy->keep_versions,    policy->orphan_age_ms,
                               policy->as_of_ms,         policy->visible_version,
                               policy->min_active_txn,   policy->force,
                               policy->ignore_snapshots, policy->trust_newest_metadata,
                               policy->any_orphan,       policy->trash_ms,
                               policy->reclaim};
    uint64_t hash = mix(XXH3_64bits(numbers, sizeof numbers), policy->mountpoint, 0);
    hash = mix(hash, policy->stopped, 0);
    hash = mix(hash, NULL, (int64_t)roster_fingerprint(policy->roster));
    for (size_t i = 0; i < policy->retain_count; i++)
        hash = mix(hash, policy->retains[i].format, policy->retains[i].ms);
    hash = mix_overrides(hash, policy->overrides, policy->override_count);
    hash = mix_overrides(hash, policy->distant, policy->distant_count);
    for (size_t i = 0; i < policy->reference_count; i++)
        hash = mix(mix(hash, policy->references[i].store->identity, 0),
                   policy->references[i].prefix, 0);
    if (policy->search_within)
        hash = mix(mix(hash, policy->search_within->store->identity, 0),
                   policy->search_within->prefix, 0);
    for (size_t i = 0; i < policy->locations.count; i++)
        hash = mix(mix(hash, policy->locations.items[i], 0), policy->location_prefix, 0);
    return hash;
}

static bool has_expired(struct gc *gc, const struct slot *slot) {
    return gc_steady_us(gc) >= slot->expires_us || slot->sweeps != gc->sweeps;
}

/* Needs the lock. Gives a slot that covers the prefix or is being filled for exactly that prefix;
 * or else an empty slot; or NULL if all are busy. */
static struct slot *choose_slot(struct gc *gc, const char *prefix, uint64_t policy) {
    struct slot *spare = NULL;
    for (struct slot *slot = gc->recent->slots; slot < gc->recent->slots + SLOTS; slot++) {
        if (!slot->busy && slot->prefix && has_expired(gc, slot))
            empty_slot(slot);
        if (slot->prefix && slot->policy == policy &&
            (slot->filling ? text_equal(prefix, slot->prefix)
                           : text_starts_with(prefix, slot->prefix)))
            return slot;
        if (!slot->busy && (!spare || slot->expires_us < spare->expires_us))
            spare = slot;
    }
    if (spare)
        empty_slot(spare);
    return spare;
}

static struct slot *take_slot(struct gc *gc, const struct recent_question *question,
                              struct err *err) {
    const char *prefix = question->prefix;
    uint64_t policy = fingerprint(question->policy);
    do {
        lock_take(&gc->recent->lock);
        struct slot *slot = choose_slot(gc, prefix, policy);
        bool free_to_take = slot && !slot->busy;
        if (free_to_take) {
            slot->busy = true;
            slot->policy = policy;
            if (!slot->prefix)
                slot->prefix = xstrdup(prefix);
        }
        lock_release(&gc->recent->lock);
        if (free_to_take)
            return slot;
    } while (work_wait(question->work, "waiting for another listing", err) == 0);
    return NULL;
}

static void give_back(struct gc *gc, struct slot *slot, bool keep) {
    lock_take(&gc->recent->lock);
    slot->busy = slot->filling = false;
    if (!keep)
        empty_slot(slot);
    lock_release(&gc->recent->lock);
}

static bool concerns(const struct survey *survey, const struct survey_table *table,
                     const char *prefix) {
    return table->role == ROLE_OWNER && table->read.format &&
           (text_starts_with(table->place.root, prefix) ||
            survey_table_of(survey, prefix) == table);
}

static bool is_current(struct survey_table *table, struct gc *gc,
                       const struct recent_question *question) {
    int64_t now_us = gc_steady_us(gc);
    if (now_us - table->checked_us < question->max_age_ms * 1000)
        return true;
    const struct table_place *place = &table->place;
    const char *tip = table->read.table.tip;
    struct read_terms terms = {.policy = question->policy, .work = question->work};
    bool moved = true;
    struct err ignored; /* the new survey will meet it again */
    if (!tip || table_tip_moved(gc, place, &terms, tip, TIP_QUICK, &moved, &ignored) < 0 || moved)
        return false;
    table->checked_us = now_us;
    return true;
}

static bool serves(struct survey *survey, const struct recent_question *question) {
    if (!survey || question->afresh || survey->terms.consult < question->consult)
        return false;
    bool any = false;
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (!concerns(survey, table, question->prefix))
            continue;
        if (!is_current(table, survey->gc, question))
            return false;
        any = true;
    }
    /* A table that is newer than the survey must not look empty. */
    return any || gc_steady_us(survey->gc) - survey->read_us < question->max_age_ms * 1000;
}

static int fill_slot(struct gc *gc, struct slot *slot, const char *prefix,
                     const struct recent_question *question, struct err *err) {
    survey_free(slot->survey);
    slot->survey = NULL;
    lock_take(&gc->recent->lock);
    text_assign(&slot->prefix, prefix);
    slot->filling = true;
    lock_release(&gc->recent->lock);
    slot->sweeps = gc->sweeps;
    struct survey_terms terms = {.policy = question->policy,
                                 .work = question->work,
                                 .consult = question->consult,
                                 .keep_classes = true};
    if (survey_run(gc, prefix, &terms, &slot->survey, err) < 0)
        return -1;
    int64_t start_us = slot->survey->listed_us;
    slot->expires_us = start_us + MAX(REUSE * (gc_steady_us(gc) - start_us), SECOND_MS * 1000);
    return 0;
}

static int check_failures(const struct survey *survey, const char *prefix, struct err *err) {
    for (size_t i = 0; i < survey->table_count; i++) {
        const struct survey_table *table = &survey->tables[i];
        if (table->read.failure.code != ERR_NONE && concerns(survey, table, prefix))
            return err_set(err, ERR_IO, "%s", table->read.failure.msg);
    }
    return 0;
}

/* Only a new survey needs to know which table lies above the prefix. */
static int refill_slot(struct gc *gc, struct slot *slot, const struct recent_question *question,
                       struct err *err) {
    char *root;
    if (roster_root_above(gc, question->policy, question->prefix, SECOND_MS, question->work, &root,
                          err) < 0)
        return -1;
    int rc = fill_slot(gc, slot, root ? root : question->prefix, question, err);
    free(root);
    return rc;
}

int recent_use(struct gc *gc, const struct recent_question *question, survey_fn use, void *context,
               struct err *err) {
    struct slot *slot = take_slot(gc, question, err);
    if (!slot)
        return -1;
    if ((!serves(slot->survey, question) && refill_slot(gc, slot, question, err) < 0) ||
        check_failures(slot->survey, question->prefix, err) < 0) {
        give_back(gc, slot, false);
        return -1;
    }
    survey_take_policy(slot->survey, question->policy);
    slot->survey->terms.work = question->work;
    int rc = use(context, slot->survey, err);
    give_back(gc, slot, rc == 0 || err->code == ERR_NOT_FOUND);
    return rc;
}
