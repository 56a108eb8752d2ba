#include "cache/hash_avx2.h"

#include <xxhash.h>

uint64_t hash_avx2(const void *bytes, size_t length) {
    return XXH3_64bits(bytes, length);
}
