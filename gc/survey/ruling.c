/* gc/survey/ruling.c: the facts about one file. */
#include "base/mem.h"
#include "base/text.h"
#include "gc/address.h"
#include "gc/survey/judge.h"
#include "gc/undo/manifest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The trash of a table further down is left to that table's own pass, so here it does not expire.
 */
static struct own_object own_object_of(const char *path) {
    const char *folder = own_folder_in(path);
    struct own_object own = {OWN_NONE, 0};
    if (folder)
        own = own_parse(folder);
    if (folder != path)
        own.expires_ms = FORMAT_OPEN;
    return own;
}

struct verdict judge_off_limits(const struct object *object) {
    return classify(&(struct table_facts){.off_limits = true},
                    &(struct file_facts){.own = own_object_of(object->key)});
}

static struct name_verdict judge_name(const struct bench *bench, const char *path) {
    if (address_is_ambiguous(path))
        return (struct name_verdict){
            .kind = NAME_HIDDEN,
            .reason = "its path has an empty or dot component, which readers take differently"};
    return bench->table->place.format->judge_name(bench->read, path,
                                                  bench->table->rules.orphans_asked);
}

static int64_t companion_until(const struct bench *bench, const char *path) {
    char *key = xasprintf("%s%s", bench->table->place.root, path);
    struct ref_group group = {0};
    record_refs_of(bench->record, key, &group);
    int64_t until_ms = classify_needed_until(bench->facts, group.refs, group.count);
    ref_group_free(&group);
    free(key);
    return until_ms;
}

static bool can_go(const struct verdict *verdict) {
    return verdict->due_ms != GC_UNSET || verdict->class == CLASS_PENDING ||
           verdict->cause == CAUSE_HELD || verdict->cause == CAUSE_BLOCKED;
}

static void weigh_claims(const struct bench *bench, const char *key, struct file_facts *file,
                         struct ruling *ruling) {
    const struct survey *survey = bench->survey;
    size_t number = (size_t)(bench->table - survey->tables);
    struct claim_match match = claims_match(survey, number, key);
    ruling->namesake = ruling->verdict.class == CLASS_RECLAIMABLE &&
                       match.by_others_ms <= bench->facts->now_ms &&
                       inventory_has_namesake(survey->inventory, number, key_name(key));
    if (match.until_ms > file->claimed_until_ms) {
        file->claimed_until_ms = match.until_ms;
        ruling->holder = match.holder;
        ruling->holder_number = match.number;
        ruling->spared = true;
        ruling->verdict = classify(bench->facts, file);
    }
}

static void weigh_sighting(const struct bench *bench, const struct object *object,
                           struct file_facts *file, struct ruling *ruling) {
    const struct survey *survey = bench->survey;
    bool ends_horizon =
        bench->table->place.format->never_restores && bench->facts->horizon_ms != GC_UNSET;
    if (ruling->verdict.needed || (!ruling->verdict.orphan && !ends_horizon))
        return;
    struct sighting sighting = sightings_find(&bench->table->sightings, object);
    /* It was seen as a write in progress, which may since have been committed and dropped again. */
    if (ruling->verdict.orphan &&
        sighting.first_ms < classify_after(object->mtime_ms, bench->facts->orphan_age_ms))
        sighting.first_ms = 0;
    file->unconfirmed = survey->terms.background && !sighting.by_reaper;
    file->unreferenced_ms = ends_horizon ? sighting.first_ms : 0;
    ruling->verdict = classify(bench->facts, file);
    if (sighting.first_ms == 0)
        sighting.first_ms = gc_now_ms(survey->gc);
    sighting.by_reaper |= survey->terms.background && ruling->verdict.orphan;
    ruling->sighting = sighting;
}

static bool is_in_kept_batch(const struct survey_table *table, const char *key) {
    if (!table->kept_batches.tree)
        return false;
    char *batch = manifest_batch_of(key);
    bool kept = key_set_has(&table->kept_batches, batch);
    free(batch);
    return kept;
}

static struct ruling judge_alone(const struct bench *bench, const struct object *object,
                                 const struct ref_group *refs) {
    const char *path = object->key + strlen(bench->table->home);
    struct file_facts file = {
        .mtime_ms = object->mtime_ms,
        .refs = refs->refs,
        .ref_count = refs->count,
        .own = own_object_of(path),
        .excluded = rules_exclude(bench->survey->terms.policy, object->key),
    };
    if (file.own.kind == OWN_NONE)
        file.name = judge_name(bench, path);
    else
        file.wanted = is_in_kept_batch(bench->table, object->key);
    if (file.name.kept_with) {
        file.claimed_until_ms = companion_until(bench, file.name.kept_with);
        free(file.name.kept_with);
        file.name.kept_with = NULL;
    }
    struct ruling ruling = {.verdict = classify(bench->facts, &file)};
    if (file.own.kind == OWN_NONE && can_go(&ruling.verdict)) {
        weigh_claims(bench, object->key, &file, &ruling);
        weigh_sighting(bench, object, &file, &ruling);
    }
    if (ruling.verdict.cause == CAUSE_CLAIMED && !ruling.holder)
        ruling.verdict.reason = "it belongs with a file that is kept";
    return ruling;
}

char *judge_checksummed_key(const char *key) {
    const char *name = key_name(key);
    size_t length = strlen(name);
    if (*name != '.' || length <= strlen("..crc") || !text_ends_with(name, ".crc"))
        return NULL;
    return xasprintf("%.*s%.*s", (int)(name - key), key, (int)(length - strlen("..crc")), name + 1);
}

/* The checksums keep their own class until their file goes, and then go with it. */
static void follow_file(const struct bench *bench, const struct object *checksums,
                        struct object *file, struct ruling *ruling) {
    struct ref_group refs = {0};
    record_refs_of(bench->record, file->key, &refs);
    file->mtime_ms = MAX(file->mtime_ms, checksums->mtime_ms);
    struct verdict verdict = judge_alone(bench, file, &refs).verdict;
    ref_group_free(&refs);
    if (verdict.class == CLASS_RECLAIMABLE)
        ruling->verdict = verdict;
    if (verdict.class == CLASS_RECLAIMABLE || ruling->verdict.cause == CAUSE_HIDDEN)
        ruling->verdict.reason = "it holds the checksums of the file beside it, and goes with that";
    ruling->verdict.needed = verdict.needed;
    ruling->verdict.due_ms = verdict.due_ms;
}

struct ruling judge_file(const struct bench *bench, const struct object *object,
                         const struct ref_group *refs) {
    struct ruling ruling = judge_alone(bench, object, refs);
    char *key = ruling.verdict.cause == CAUSE_HIDDEN ? judge_checksummed_key(object->key) : NULL;
    struct object file;
    if (key && !ruling.verdict.needed && inventory_find(bench->survey->inventory, key, &file)) {
        follow_file(bench, object, &file, &ruling);
        object_free(&file);
    }
    free(key);
    return ruling;
}
