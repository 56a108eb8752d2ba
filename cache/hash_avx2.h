/* cache/hash_avx2.h: XXH3 in a file of its own, which alone is compiled for AVX2. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* On x86-64, only for a processor that has AVX2. */
uint64_t hash_avx2(const void *bytes, size_t length);
