#include "table/delta/hashes.h"

#include "base/mem.h"

#include <stdlib.h>
#include <sys/param.h>

enum { FIRST_CAPACITY = 64 };

/* Set in every hash that is stored, since 0 marks a free slot. */
#define TAKEN (UINT64_C(1) << 63)

static uint64_t *slot_of(const struct hashes *set, uint64_t hash) {
    size_t mask = set->capacity - 1, index = hash & mask;
    while (set->slots[index] && set->slots[index] != (hash | TAKEN))
        index = (index + 1) & mask;
    return &set->slots[index];
}

bool hashes_contain(const struct hashes *set, uint64_t hash) {
    return set->slots && *slot_of(set, hash);
}

static void grow(struct hashes *set) {
    struct hashes old = *set;
    set->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
    set->slots = xcalloc(set->capacity, sizeof *set->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i])
            *slot_of(set, old.slots[i]) = old.slots[i];
    free(old.slots);
}

bool hashes_add(struct hashes *set, uint64_t hash) {
    if (hashes_contain(set, hash))
        return false;
    if (++set->count > set->capacity / 4 * 3 || !set->slots)
        grow(set);
    *slot_of(set, hash) = hash | TAKEN;
    return true;
}

void hashes_free(struct hashes *set) {
    free(set->slots);
    *set = (struct hashes){0};
}
