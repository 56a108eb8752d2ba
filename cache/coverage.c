#include "cache/coverage.h"

#include "base/mem.h"

#include <string.h>

enum { GHOST_SETS = 4096, GHOST_WAYS = 8 };

struct ghost {
    uint64_t block;
    struct coverage coverage;
};

struct ghosts {
    struct ghost sets[GHOST_SETS][GHOST_WAYS]; /* the newest first */
};

bool coverage_record(struct coverage *coverage, struct span read, uint32_t length) {
    if (read.end == length)
        read.end = whole_pages(length);
    struct coverage added;
    bool repeated = false;
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++) {
        added.pages[piece] = pages_finished(read, piece);
        repeated |= (coverage->pages[piece] & added.pages[piece]) != 0;
        coverage->pages[piece] |= added.pages[piece];
    }
    if (repeated)
        *coverage = added;
    return repeated;
}

void coverage_fill(struct coverage *coverage, unsigned pieces) {
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++)
        if (pieces & piece_bit(piece))
            coverage->pages[piece] = UINT16_MAX;
}

bool coverage_started(const struct coverage *coverage) {
    static const struct coverage empty;
    return memcmp(coverage, &empty, sizeof empty) != 0;
}

unsigned coverage_finished_pieces(const struct coverage *coverage, uint32_t length) {
    unsigned finished = 0;
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++) {
        uint16_t all = pages_finished((struct span){0, whole_pages(length)}, piece);
        if (all && (coverage->pages[piece] & all) == all)
            finished |= piece_bit(piece);
    }
    return finished;
}

struct ghosts *ghosts_new(void) {
    return xcalloc_resident(1, sizeof(struct ghosts));
}

void ghosts_put(struct ghosts *ghosts, uint64_t block, const struct coverage *coverage) {
    struct ghost *set = ghosts->sets[block % GHOST_SETS];
    memmove(set + 1, set, (GHOST_WAYS - 1) * sizeof *set);
    set[0] = (struct ghost){block, *coverage};
}

struct coverage ghosts_take(struct ghosts *ghosts, uint64_t block) {
    struct ghost *set = ghosts->sets[block % GHOST_SETS];
    for (size_t way = 0; way < GHOST_WAYS; way++) {
        if (set[way].block != block)
            continue;
        struct coverage coverage = set[way].coverage;
        memmove(set + way, set + way + 1, (GHOST_WAYS - 1 - way) * sizeof *set);
        set[GHOST_WAYS - 1] = (struct ghost){0};
        return coverage;
    }
    return (struct coverage){0};
}
