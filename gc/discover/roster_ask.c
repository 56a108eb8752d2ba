/* gc/discover/roster_ask.c: asks the catalogs about one table, which may have been renamed, moved
 * or dropped since they were listed. */
#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/roster_state.h"
#include "gc/model/sorted.h"
#include "table/catalogs/whereabouts.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Each try after the first follows a new listing. */
enum { ASK_TRIES = 3 };
/* That no catalog has a table only ever keeps files, so it may be this old. */
#define UNKNOWN_MAX_AGE_US (MINUTE_MS * 1000)

void roster_answer_free(struct roster_answer *answer) {
    catalog_tables_free(&answer->entries);
    free(answer->locator);
    free(answer->facts.uuid);
    free(answer->facts.doubt);
    strings_free(&answer->facts.shared_folders);
    strings_free(&answer->facts.lodgers);
    *answer = (struct roster_answer){0};
}

/* Takes `text`. The first stays. */
static void doubt(struct roster_answer *answer, char *text) {
    if (answer->facts.doubt)
        free(text);
    else
        answer->facts.doubt = text;
}

static void note_guests(const struct roster_folders *folders, const char *root,
                        struct catalog_facts *facts) {
    for (size_t i = FIRST_FROM(folders->items, folders->count, address, root, strlen(root));
         i < folders->count; i++) {
        const struct roster_entry *guest = folders->items[i].writer;
        const char *path = text_after(folders->items[i].address, root);
        if (!path)
            break;
        if (text_equal(guest->root, root))
            continue;
        strings_add(&facts->shared_folders, path);
        if (guest->uuid && text_equal(path, catalog_format()->markers[0]))
            strings_add(&facts->lodgers, guest->uuid);
    }
}

/* Each entry's copy gets the metadata location by which it was placed. */
static void recall(struct roster *roster, const char *root, struct roster_answer *out) {
    lock_take(&roster->lock);
    const struct roster_entry *items = roster->entries.items;
    for (size_t i = roster_first_from(roster, root);
         i < roster->entries.count && text_equal(items[i].root, root); i++) {
        struct catalog_table table = items[i].table;
        table.metadata_location = items[i].placed_by;
        catalog_tables_add(&out->entries, &table);
        if (items[i].has_branches)
            doubt(out, xstrdup(CATALOG_BRANCHES));
        if (items[i].twin)
            doubt(out, xasprintf("its table-uuid is also that of %s, which lies elsewhere, so one "
                                 "of the two entries is wrong",
                                 items[i].twin));
    }
    note_guests(&roster->folders, root, &out->facts);
    if (out->entries.count == 0)
        out->failure = roster->trouble;
    lock_release(&roster->lock);
}

/* The next listing then places the table anew. */
static void note_commit(struct roster *roster, const char *root,
                        const struct catalog_table *table) {
    lock_take(&roster->lock);
    struct roster_entry *items = roster->entries.items;
    for (size_t i = roster_first_from(roster, root);
         i < roster->entries.count && text_equal(items[i].root, root); i++)
        if (roster_compare_tables(&items[i].table, table) == 0)
            items[i].has_moved_on = true;
    lock_release(&roster->lock);
}

static bool in_one_folder(const char *a, const char *b) {
    return key_folder_length(a) == key_folder_length(b) && strncmp(a, b, key_folder_length(a)) == 0;
}

static void take_state(struct roster_answer *answer, const struct catalog_table *table,
                       const struct catalog_state *state) {
    struct whereabouts where = whereabouts_of(state->metadata);
    if (where.has_branches)
        doubt(answer, xstrdup(CATALOG_BRANCHES));
    if (!answer->facts.uuid)
        answer->facts.uuid = xstrdup(where.uuid);
    whereabouts_free(&where);
    if (!answer->locator) {
        answer->locator = xstrdup(state->metadata_location);
    } else if (!text_equal(answer->locator, state->metadata_location)) {
        char *first = catalog_table_name(&answer->entries.items[0]),
             *second = catalog_table_name(table);
        doubt(answer, xasprintf("%s and %s both lie here, and have different current files", first,
                                second));
        free(first);
        free(second);
    }
}

/* False if the table has gone from its name or its folder. */
static bool load_entry(struct roster *roster, const char *root, struct catalog_table *table,
                       struct roster_answer *answer) {
    struct catalog_state state = {0};
    if (catalog_load(table, &state, &answer->failure) < 0)
        return answer->failure.code != ERR_NOT_FOUND;
    answer->failure = (struct err){0};
    bool stays = in_one_folder(table->metadata_location, state.metadata_location);
    if (!text_equal(table->metadata_location, state.metadata_location))
        note_commit(roster, root, table);
    text_assign(&table->metadata_location, state.metadata_location);
    take_state(answer, table, &state);
    if (!stays)
        err_set(&answer->failure, ERR_TRANSIENT, "its catalog keeps moving it");
    catalog_state_free(&state);
    return stays;
}

static bool ask_once(struct roster *roster, const char *root, struct roster_answer *out) {
    roster_answer_free(out);
    recall(roster, root, out);
    for (size_t i = 0; i < out->entries.count && out->failure.code == ERR_NONE; i++)
        if (!load_entry(roster, root, &out->entries.items[i], out))
            return false;
    return true;
}

int roster_ask(struct roster *roster, struct gc *gc, const struct table_place *place,
               struct work *work, struct roster_answer *out, struct err *err) {
    roster_answer_free(out);
    if (!roster || place->format != catalog_format())
        return 0;
    char *root = stores_address(place->source, place->root);
    int64_t since_us = gc_steady_us(gc) - UNKNOWN_MAX_AGE_US;
    int rc = 0;
    for (int tries = 0; tries < ASK_TRIES; tries++) {
        if ((rc = roster_refresh(roster, gc, since_us, work, err)) < 0 ||
            ask_once(roster, root, out))
            break;
        since_us = gc_steady_us(gc);
        if (tries == 0 && out->failure.code == ERR_TRANSIENT)
            finder_note_loss(gc->finder); /* it may now be a referrer somewhere else */
    }
    free(root);
    out->applies = true;
    out->facts.unknown = out->entries.count == 0 && out->failure.code == ERR_NONE;
    if (out->failure.code == ERR_NONE)
        return rc;
    if (!err_may_pass(out->failure.code) && out->failure.code != ERR_DENIED)
        out->failure.code = ERR_IO;
    text_assign(&out->facts.doubt, out->failure.msg);
    return rc;
}

static uint64_t mix(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, hash);
}

uint64_t roster_answer_hash(const struct roster_answer *answer) {
    uint64_t hash = mix(mix(0, answer->facts.doubt), answer->facts.uuid);
    for (size_t i = 0; i < answer->entries.count; i++) {
        char *name = catalog_table_name(&answer->entries.items[i]);
        hash = mix(mix(hash, name), answer->entries.items[i].metadata_location);
        free(name);
    }
    for (size_t i = 0; i < answer->facts.shared_folders.count; i++)
        hash = mix(hash, answer->facts.shared_folders.items[i]);
    return hash;
}
