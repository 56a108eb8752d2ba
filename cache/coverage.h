/* cache/coverage.h: tells one access to a block from the next, by the pages that it has covered.
 * However many reads an access is made of, and in whatever order they come, it reads no byte twice.
 * So a read that does starts a new one. No I/O and no lock. */
#pragma once

#include "cache/geometry.h"

/* For each piece, a bit for each page whose last byte was read. Zeroed, nothing was. */
struct coverage {
    uint16_t pages[BLOCK_PIECES];
};

/* Records a read, counted from the start of a block of `length` bytes. True if it starts a new
 * access. */
bool coverage_record(struct coverage *coverage, struct span read, uint32_t length);
/* Records that those pieces were read. */
void coverage_fill(struct coverage *coverage, unsigned pieces);
bool coverage_started(const struct coverage *coverage);
/* The pieces that were read to their end, in a block of `length` bytes. */
unsigned coverage_finished_pieces(const struct coverage *coverage, uint32_t length);

/* A ghost is the coverage of a block that is no longer cached. Some 32,000 are kept, to know data
 * that is asked for again. `block` is a hash of the block's identity. The caller frees the set. */
struct ghosts *ghosts_new(void);
void ghosts_put(struct ghosts *ghosts, uint64_t block, const struct coverage *coverage);
/* Removes and returns the block's coverage, or an empty one. */
struct coverage ghosts_take(struct ghosts *ghosts, uint64_t block);
