#include "gc/model/table_state.h"

#include "base/hash.h"
#include "base/key_set.h"
#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/policy.h"

#include <stdlib.h>

struct table_states {
    struct lock lock;
    struct entry {
        char *name;
        int64_t values[STATE_KINDS];
        UT_hash_handle hh;
    } * entries;
    struct key_set roots;
};

struct table_states *table_states_new(void) {
    struct table_states *states = xcalloc(1, sizeof *states);
    lock_init(&states->lock, LOCK_TABLE_STATES);
    return states;
}

static void free_entry(struct entry *entry) {
    free(entry->name);
    free(entry);
}

void table_states_free(struct table_states *states) {
    HASH_FREE_ALL(states->entries, free_entry);
    key_set_free(&states->roots);
    lock_destroy(&states->lock);
    free(states);
}

/* Takes the lock, which the caller releases. */
static int64_t *lock_values(struct table_states *states, const struct table_place *place) {
    char *name =
        xasprintf("%s %s %s", place->format->name, place->source->store->identity, place->root);
    struct entry *entry;
    lock_take(&states->lock);
    HASH_FIND_STR(states->entries, name, entry);
    if (entry) {
        free(name);
        return entry->values;
    }
    entry = xcalloc(1, sizeof *entry);
    entry->name = name;
    for (int i = 0; i < STATE_KINDS; i++)
        entry->values[i] = FORMAT_UNSET;
    HASH_ADD_STR(states->entries, name, entry);
    return entry->values;
}

int64_t table_state(struct table_states *states, const struct table_place *place,
                    enum table_state_kind kind) {
    int64_t value = lock_values(states, place)[kind];
    lock_release(&states->lock);
    return value;
}

void table_state_set(struct table_states *states, const struct table_place *place,
                     enum table_state_kind kind, int64_t value) {
    lock_values(states, place)[kind] = value;
    lock_release(&states->lock);
}

bool table_state_checked(struct table_states *states, const struct table_place *place,
                         int64_t outside_sum, bool self_contained, int64_t since_us) {
    int64_t *values = lock_values(states, place);
    int64_t last_sum = values[STATE_OUTSIDE_SUM] == FORMAT_UNSET ? 0 : values[STATE_OUTSIDE_SUM];
    bool changed = values[STATE_UNREAD] != FORMAT_UNSET || outside_sum != last_sum;
    values[STATE_CHECKED_US] = since_us;
    values[STATE_SELF_CONTAINED_US] = self_contained ? since_us : FORMAT_UNSET;
    values[STATE_OUTSIDE_SUM] = outside_sum;
    values[STATE_UNREAD] = values[STATE_UNREAD_US] = FORMAT_UNSET;
    lock_release(&states->lock);
    return changed;
}

void table_roots_set(struct table_states *states, const char *root, bool exists) {
    lock_take(&states->lock);
    if (exists)
        key_set_add(&states->roots, root);
    else
        key_set_remove(&states->roots, root);
    lock_release(&states->lock);
}

bool table_roots_find(struct table_states *states, const char *key, size_t *root_length) {
    *root_length = key_name_offset(key);
    char *folder = xstrndup(key, *root_length);
    bool found;
    lock_take(&states->lock);
    while (!(found = key_set_has(&states->roots, folder)) && *root_length > 0) {
        *root_length = key_folder_length(folder);
        folder[*root_length] = '\0';
    }
    lock_release(&states->lock);
    free(folder);
    return found;
}
