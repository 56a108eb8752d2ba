#include "gc/survey/holders.h"

#include "base/hash.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct holder_number {
    char *name;
    size_t number;
    UT_hash_handle hh;
};

/* By address, since one local folder inside another is a store of its own. */
static void find_inner_tables(const struct survey *survey, struct holder *holder, const char *top) {
    const struct table_place *place = &holder->place;
    const char *way_down = text_after(top, holder->address); /* if it is at or above the store */
    const char *root = way_down ? "" : text_after(holder->address, top);
    for (size_t i = root ? survey_first_from(survey, root) : SIZE_MAX; i < survey->table_count;
         i++) {
        const struct survey_table *table = &survey->tables[i];
        const char *below = text_after(table->place.root, root);
        if (!below)
            break;
        if (table->role == ROLE_DROPPED)
            below = text_after(table->home, root);
        if (!below || (!survey_understands(table) && !(table->has_trash && *below)))
            continue;
        char *inner = xasprintf("%s%s%s", place->root, way_down ? way_down : "", below);
        if (!text_equal(inner, place->root) ||
            (table->place.format != place->format && !table->reading.table.mirrored))
            strings_add(&holder->inner, inner);
        free(inner);
    }
}

static void note_trash(void *context, struct survey_table *table) {
    (void)table;
    *(bool *)context = true;
}

struct holder *holders_add(struct survey *survey, const struct table_place *place) {
    struct claims *claims = survey->claims;
    char *address = stores_address(place->source, place->root);
    char *name = xasprintf("%s %s", place->format->name, address);
    struct holder_number *entry;
    HASH_FIND_STR(claims->numbers, name, entry);
    if (entry) {
        free(name);
        free(address);
        return &claims->holders[entry->number];
    }
    entry = xmalloc(sizeof *entry);
    *entry = (struct holder_number){.name = name, .number = claims->count};
    HASH_ADD_STR(claims->numbers, name, entry);

    struct holder *holder = ARRAY_ADD(claims->holders, claims->count);
    holder->root = xstrdup(place->root);
    holder->address = address;
    holder->place = (struct table_place){place->source, holder->root, place->format};
    holder->idle = !place->format->read;
    bool in_source = place->source == survey->gc->source;
    holder->policy_applies = survey->terms.background && survey->terms.policy->force && in_source;
    char *top = stores_address(survey->gc->source, "");
    find_inner_tables(survey, holder, top);
    free(top);
    holder->idle |= !in_source && place->format->keeps_to_root && holder->inner.count == 0;
    if (in_source && *place->root) {
        char *above = xstrndup(place->root, key_folder_length(place->root));
        survey_each_trash_above(survey, above, note_trash, &holder->above_trash);
        free(above);
    }
    return holder;
}

static void add_own_holder(struct survey *survey, const struct survey_table *table) {
    struct holder *holder = holders_add(survey, &table->place);
    holder->idle |= table->reading.table.not_a_table;
    holder->own = table->reading.format != NULL;
    holder->own_sum = table->reading.numbers.ref_sum;
    holder->policy_applies |= survey_understands(table);
    holder->standing = reading_standing(&table->reading);
    holder->trouble = xstrdup(table->reading.table.refused);
}

int holders_begin(struct survey *survey, struct err *err) {
    struct gc *gc = survey->gc;
    for (size_t i = 0; i < survey->table_count; i++)
        add_own_holder(survey, &survey->tables[i]);
    const struct known_tables *inside = &survey->above.inside;
    for (size_t i = 0; i < inside->count; i++) {
        struct table_place place = {gc->source, inside->items[i].root, inside->items[i].format};
        holders_add(survey, &place);
    }
    const struct known_tables *beyond = &survey->above.beyond;
    for (size_t i = 0; i < beyond->count; i++) {
        struct table_place place = {.format = beyond->items[i].format};
        if (stores_find(gc->stores, NULL, beyond->items[i].root, &place.source, &place.root, err) <
            0)
            return -1;
        holders_add(survey, &place);
    }
    return 0;
}

void holders_add_neighbours(struct survey *survey, const struct neighbours *neighbours) {
    for (size_t i = 0; i < neighbours->count; i++) {
        const struct neighbour *table = &neighbours->items[i];
        struct holder *holder =
            holders_add(survey, &(struct table_place){table->source, table->root, table->format});
        holder->named |= table->named;
    }
}

static void free_number(struct holder_number *entry) {
    free(entry->name);
    free(entry);
}

void holders_free(struct claims *claims) {
    for (size_t i = 0; i < claims->count; i++) {
        struct holder *holder = &claims->holders[i];
        strings_free(&holder->inner);
        address_range_free(&holder->range);
        free(holder->root);
        free(holder->address);
        free(holder->trouble);
        free(holder->last_folder);
    }
    free(claims->holders);
    HASH_FREE_ALL(claims->numbers, free_number);
}

/* What the operator said of the target is not true of other tables. */
struct gc_policy holders_policy(const struct gc *gc, const struct gc_policy *policy,
                                const struct source *source) {
    struct gc_policy other = *policy;
    other.visible_version = other.min_active_txn = GC_UNSET;
    if (source != gc->source) {
        other.locations = (struct strings){0};
        other.mountpoint = NULL;
    }
    return other;
}

/* Gives the name by which *policy, a copy, then knows the table at this address. */
static const char *name_in_policy(const struct survey *survey, const char *address,
                                  struct gc_policy *policy) {
    const char *key = stores_key(survey->gc->source->store, address);
    if (key)
        return key;
    policy->overrides = policy->distant;
    policy->override_count = policy->distant_count;
    return address;
}

struct rules holders_rules(const struct survey *survey, const struct holder *holder,
                           int64_t own_retention_ms) {
    struct gc_policy policy = *survey->terms.policy;
    const char *name = name_in_policy(survey, holder->address, &policy);
    struct rules rules = rules_for(&policy, name, holder->place.format->name, own_retention_ms);
    if (!holder->policy_applies || rules_exclude(&policy, name))
        rules.retain_ms = MAX(rules.retain_ms, own_retention_ms);
    return rules;
}

bool holders_excluded(const struct survey *survey, const char *address) {
    struct gc_policy policy = *survey->terms.policy;
    const char *name = name_in_policy(survey, address, &policy);
    return rules_exclude(&policy, name);
}
