/* cache/pass.h: tells one pass over a block from the next. However many reads a pass is made of,
 * and in whatever order they come, it reads no byte twice; so a read that does starts a new one.
 * No I/O and no lock. */
#ifndef TARN_CACHE_PASS_H
#define TARN_CACHE_PASS_H

#include "cache/geometry.h"

/* For each piece, a bit for each page whose last byte was read. Zeroed, nothing was. */
struct pass {
    uint16_t pages[BLOCK_PIECES];
};

/* Records a read, counted from the start of a block of `length` bytes. True if it starts a new
 * pass. */
bool pass_record(struct pass *pass, struct span read, uint32_t length);
/* Records that those pieces were read. */
void pass_fill(struct pass *pass, unsigned pieces);
bool pass_started(const struct pass *pass);
/* The pieces that were read to their end, in a block of `length` bytes. */
unsigned pass_finished_pieces(const struct pass *pass, uint32_t length);

/* The last passes over some 32,000 blocks that are no longer cached, to know data that is asked for
 * again. `block` is a hash of the block's identity. */
struct pass_history *pass_history_new(void);
void pass_history_free(struct pass_history *history);
void pass_history_put(struct pass_history *history, uint64_t block, const struct pass *pass);
/* Removes and returns the block's pass, or an empty one. */
struct pass pass_history_take(struct pass_history *history, uint64_t block);

#endif
