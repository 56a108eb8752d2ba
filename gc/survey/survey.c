#include "gc/survey/survey.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/survey/claims.h"
#include "gc/survey/judge.h"
#include "gc/survey/vet.h"

#include <stdlib.h>
#include <string.h>

#define ABOVE_MAX_AGE_MS SECOND_MS

struct survey_table *survey_table_of(const struct survey *survey, const char *key) {
    for (size_t i = survey->table_count; i-- > 0;)
        if (survey->tables[i].role != ROLE_SHADOW &&
            text_starts_with(key, survey->tables[i].place.root))
            return &survey->tables[i];
    return NULL;
}

const char *survey_refusal(const struct survey_table *table) {
    return table->reading.table.refused ? table->reading.table.refused : table->refused;
}

bool survey_understands(const struct survey_table *table) {
    return table->role == ROLE_OWNER && table->place.format->read && !survey_refusal(table) &&
           !table->reading.table.not_a_table;
}

int survey_root_above(struct gc *gc, const char *key, int64_t max_age_ms, struct work *work,
                      char **root, struct err *err) {
    char *inside = xasprintf("%s.", key); /* so that a prefix counts as one of its own folders */
    struct tables_above above;
    int rc = finder_above(gc->finder, gc->source, inside, max_age_ms, false, work, &above, err);
    size_t count = above.inside.count;
    *root = rc == 0 && count > 0 ? xstrdup(above.inside.items[count - 1].root) : NULL;
    tables_above_free(&above);
    free(inside);
    return rc;
}

struct lister {
    struct survey *survey;
    uint64_t keys;
};

static int take_page(void *context, struct listing *page, struct err *err) {
    struct lister *lister = context;
    struct survey *survey = lister->survey;
    inventory_add(survey->inventory, page->objects, page->count);
    markers_scan_page(page, survey->prefix, &survey->found);
    for (size_t i = 0; i < page->skipped.count; i++)
        strings_add(&survey->links, page->skipped.items[i]);
    lister->keys += page->count;
    if (inventory_check(survey->inventory, err) < 0)
        return -1;
    return work_step(survey->terms.work, "listing", lister->keys, 0, err);
}

static int list_prefix(struct survey *survey, struct err *err) {
    struct gc *gc = survey->gc;
    struct work *work = survey->terms.work;
    survey->listed_us = gc_steady_us(gc);
    struct lister lister = {.survey = survey};
    if (store_walk(gc->source->store, work->priority, survey->prefix, take_page, &lister, err) < 0)
        return -1;
    known_tables_sort(&survey->found);
    /* Before any metadata is read, so that what is committed later is later than `now` too. */
    survey->read_us = gc_steady_us(gc);
    survey->seen_ms = gc_now_ms(gc);
    int64_t as_of_ms = survey->terms.policy->as_of_ms;
    survey->now_ms = as_of_ms == GC_UNSET ? survey->seen_ms : as_of_ms;
    return finder_above(gc->finder, gc->source, survey->prefix, ABOVE_MAX_AGE_MS, true, work,
                        &survey->above, err);
}

static bool was_found(const struct survey *survey, const struct known_table *known) {
    for (size_t i = 0; i < survey->found.count; i++)
        if (survey->found.items[i].format == known->format &&
            text_equal(survey->found.items[i].root, known->root))
            return true;
    return false;
}

/* It may be newer than the listing, so its folder gets a second look. */
static int forget_if_gone(struct survey *survey, const struct known_table *known, struct err *err) {
    struct gc *gc = survey->gc;
    struct work *work = survey->terms.work;
    struct folder_probe probe;
    if (markers_probe(gc->source->store, known->root, false, work, &probe, err) < 0)
        return -1;
    for (size_t i = 0; i < format_count; i++)
        if (formats[i] == known->format && (probe.formats & (1U << i)))
            return 0;
    finder_doubt(gc->finder, gc->source, known->root);
    struct record record;
    int rc = gc_open_record(gc, &(struct table_place){gc->source, known->root, known->format}, work,
                            &record, err);
    if (rc == 0)
        rc = gc_forget_record(gc, &record, err);
    record_close(&record);
    return rc;
}

static int forget_dropped_tables(struct survey *survey, struct err *err) {
    struct gc *gc = survey->gc;
    struct known_tables known = {0};
    int rc = record_list(gc->catalog, gc->source->store->identity, survey->prefix, &known, err);
    for (size_t i = 0; rc == 0 && i < known.count; i++)
        if (!was_found(survey, &known.items[i]))
            rc = forget_if_gone(survey, &known.items[i], err);
    known_tables_free(&known);
    return rc;
}

int survey_open_record(struct survey *survey, const struct survey_table *table, struct work *work,
                       struct reading *reading, struct record *record, struct err *err) {
    if (gc_open_record(survey->gc, &table->place, work, record, err) < 0)
        return -1;
    if (reading->format && record->id != 0 &&
        memcmp(&record->numbers, &reading->numbers, sizeof record->numbers) == 0)
        return 0;
    struct reading_terms terms = {.policy = survey->terms.policy,
                                  .now_ms = survey->now_ms,
                                  .listing = survey->inventory,
                                  .work = work};
    return reading_run(survey->gc, &table->place, record, &terms, reading, err);
}

static bool is_left_to_its_own_pass(const struct survey *survey, const struct survey_table *table) {
    return survey->terms.background && !text_equal(table->place.root, survey->prefix);
}

static int read_table(void *context, size_t index, struct err *err) {
    struct survey *survey = context;
    struct survey_table *table = &survey->tables[index];
    if (!table->place.format->read || is_left_to_its_own_pass(survey, table))
        return 0;
    table->checked_us = gc_steady_us(survey->gc);
    struct record record;
    int rc = survey_open_record(survey, table, survey->terms.work, &table->reading, &record, err);
    record_close(&record);
    return rc;
}

/* Of the tables at one root, the first that is a table owns it. */
static void assign_roles(struct survey *survey) {
    struct survey_table *tables = survey->tables;
    for (size_t first = 0, end = 0; first < survey->table_count; first = end) {
        struct survey_table *owner = NULL;
        for (; end < survey->table_count &&
               text_equal(tables[end].place.root, tables[first].place.root);
             end++) {
            tables[end].role = ROLE_SHADOW;
            if (!owner && !tables[end].reading.table.not_a_table &&
                !is_left_to_its_own_pass(survey, &tables[end]))
                owner = &tables[end];
        }
        if (owner)
            owner->role = ROLE_OWNER;
        else
            tables[first].role = ROLE_BOUNDARY;
    }
}

static int read_tables(struct survey *survey, struct err *err) {
    survey->table_count = survey->found.count;
    survey->tables = xcalloc(survey->table_count + 1, sizeof *survey->tables);
    for (size_t i = 0; i < survey->table_count; i++) {
        const struct known_table *found = &survey->found.items[i];
        survey->tables[i].place =
            (struct table_place){survey->gc->source, found->root, found->format};
    }
    if (work_each(survey->table_count, read_table, survey, err) < 0)
        return -1;
    assign_roles(survey);
    vet_neighbourhood(survey);
    return 0;
}

struct latecomers {
    struct survey *survey;
    const struct strings *keys;
    _Atomic bool found;
};

static int head_latecomer(void *context, size_t index, struct err *err) {
    struct latecomers *late = context;
    struct survey *survey = late->survey;
    struct object object;
    if (store_head(survey->gc->source->store, survey->terms.work->priority,
                   late->keys->items[index], &object, err) < 0)
        return err->code == ERR_NOT_FOUND || err->code == ERR_INVALID ? 0 : -1;
    inventory_add(survey->inventory, &object, 1);
    object_free(&object);
    late->found = true;
    return 0;
}

/* A commit between the listing and the read names files that a view must show all the same. */
static int add_latecomers(struct survey *survey, struct survey_table *table, struct err *err) {
    struct latecomers late = {.survey = survey, .keys = &table->missing};
    if (work_each(table->missing.count, head_latecomer, &late, err) < 0)
        return -1;
    return late.found ? judge_table(survey, table, err) : 0;
}

static int judge_tables(struct survey *survey, struct err *err) {
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (table->role == ROLE_OWNER &&
            (judge_table(survey, table, err) < 0 || add_latecomers(survey, table, err) < 0))
            return -1;
    }
    return 0;
}

static bool depends_on_other_tables(const struct survey *survey) {
    for (size_t i = 0; i < survey->table_count; i++)
        if (survey->tables[i].doomed > 0 || survey->tables[i].spared)
            return true;
    return false;
}

static int classify_all(struct survey *survey, struct err *err) {
    if (vet_policy(survey, NULL, err) < 0 || claims_gather(survey, err) < 0 ||
        judge_tables(survey, err) < 0)
        return -1;
    bool changed = false;
    if (survey->terms.consult != CONSULT_CATALOG && depends_on_other_tables(survey) &&
        claims_consult(survey, &changed, err) < 0)
        return -1;
    /* Again, since a table may have been read anew, and a mount's other tables are known now. */
    if (vet_policy(survey, &changed, err) < 0 || (changed && judge_tables(survey, err) < 0))
        return -1;
    if (!survey->terms.background && judge_unowned(survey, err) < 0)
        return -1;
    judge_announce(survey);
    return inventory_check(survey->inventory, err);
}

int survey_run(struct gc *gc, const char *prefix, const struct survey_terms *terms,
               struct survey **out, struct err *err) {
    *out = NULL;
    for (int tries = 0; tries < 2; tries++) {
        uint64_t damage = catalog_damage_count(gc->catalog);
        struct survey *survey = xcalloc(1, sizeof *survey);
        survey->gc = gc;
        survey->prefix = xstrdup(prefix);
        survey->terms = *terms;
        survey->inventory = inventory_new();
        if (list_prefix(survey, err) == 0 && forget_dropped_tables(survey, err) == 0 &&
            read_tables(survey, err) == 0 && classify_all(survey, err) == 0) {
            *out = survey;
            return 0;
        }
        survey_free(survey);
        if (catalog_damage_count(gc->catalog) == damage)
            break;
    }
    return -1;
}

void survey_free(struct survey *survey) {
    if (!survey)
        return;
    claims_free(survey->claims);
    for (size_t i = 0; i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        reading_free(&table->reading);
        free(table->refused);
        free(table->sinks_ms);
        free(table->sightings.items);
        gc_table_report_free(&table->report);
        strings_free(&table->missing);
    }
    free(survey->tables);
    known_tables_free(&survey->found);
    tables_above_free(&survey->above);
    strings_free(&survey->links);
    inventory_free(survey->inventory);
    free(survey->prefix);
    free(survey);
}
