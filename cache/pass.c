#include "cache/pass.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE_PAGES = 16, HISTORY_SETS = 4096, HISTORY_WAYS = 8 };

struct remembered {
    uint64_t block;
    struct pass pass;
};

struct pass_history {
    struct remembered sets[HISTORY_SETS][HISTORY_WAYS]; /* the newest first */
};

static uint16_t pages_of(struct span read, unsigned piece) {
    uint64_t base = piece * PIECE_BYTES;
    uint64_t first = least(excess(read.start, base) / PAGE_BYTES, PIECE_PAGES);
    uint64_t end = least(excess(read.end, base) / PAGE_BYTES, PIECE_PAGES);
    return (uint16_t)((1U << end) - (1U << first));
}

bool pass_record(struct pass *pass, struct span read, uint32_t length) {
    if (read.end == length)
        read.end = whole_pages(length);
    struct pass added;
    bool repeated = false;
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++) {
        added.pages[piece] = pages_of(read, piece);
        repeated |= (pass->pages[piece] & added.pages[piece]) != 0;
        pass->pages[piece] |= added.pages[piece];
    }
    if (repeated)
        *pass = added;
    return repeated;
}

void pass_fill(struct pass *pass, unsigned pieces) {
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++)
        if (pieces & piece_bit(piece))
            pass->pages[piece] = UINT16_MAX;
}

bool pass_started(const struct pass *pass) {
    static const struct pass empty;
    return memcmp(pass, &empty, sizeof empty) != 0;
}

unsigned pass_finished_pieces(const struct pass *pass, uint32_t length) {
    unsigned finished = 0;
    for (unsigned piece = 0; piece < BLOCK_PIECES; piece++) {
        uint16_t all = pages_of((struct span){0, whole_pages(length)}, piece);
        if (all && (pass->pages[piece] & all) == all)
            finished |= piece_bit(piece);
    }
    return finished;
}

struct pass_history *pass_history_new(void) {
    return xcalloc_resident(1, sizeof(struct pass_history));
}

void pass_history_free(struct pass_history *history) {
    free(history);
}

void pass_history_put(struct pass_history *history, uint64_t block, const struct pass *pass) {
    struct remembered *set = history->sets[block % HISTORY_SETS];
    memmove(set + 1, set, (HISTORY_WAYS - 1) * sizeof *set);
    set[0] = (struct remembered){block, *pass};
}

struct pass pass_history_take(struct pass_history *history, uint64_t block) {
    struct remembered *set = history->sets[block % HISTORY_SETS];
    for (size_t way = 0; way < HISTORY_WAYS; way++) {
        if (set[way].block != block)
            continue;
        struct pass pass = set[way].pass;
        memmove(set + way, set + way + 1, (HISTORY_WAYS - 1 - way) * sizeof *set);
        set[HISTORY_WAYS - 1] = (struct remembered){0};
        return pass;
    }
    return (struct pass){0};
}
