/* table/delta/hashes.h: a set of hashes, which takes some 16 bytes for each. `{0}` is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hashes {
    uint64_t *slots;
    size_t count, capacity;
};

bool hashes_contain(const struct hashes *set, uint64_t hash);
/* False if it was there already. */
bool hashes_add(struct hashes *set, uint64_t hash);
void hashes_free(struct hashes *set);
