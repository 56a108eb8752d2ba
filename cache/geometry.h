/* cache/geometry.h: how an object is cut up. A piece is the unit of fetching and of checksums; a
 * block is the unit of eviction, and one file on disk. A set of a block's pieces is a bit mask. */
#pragma once

#include "base/units.h"

#include <stdbool.h>
#include <stdint.h>

#define PAGE_BYTES (4 * KIB)
#define SKEW_BYTES (PAGE_BYTES / 2) /* see piece_pool_skew() */
#define PIECE_BYTES (64 * KIB)
#define BLOCK_BYTES MIB
enum { BLOCK_PIECES = 16, PIECE_PAGES = 16 };

/* From `start` up to, and without, `end`. */
struct span {
    uint64_t start, end;
};

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* a - b, or 0 if that would be negative. */
static inline uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static inline uint64_t units_in(uint64_t bytes, uint64_t unit) {
    return bytes / unit + (bytes % unit != 0);
}

static inline uint64_t whole_pages(uint64_t bytes) {
    return units_in(bytes, PAGE_BYTES) * PAGE_BYTES;
}

static inline bool span_holds(struct span span, uint64_t offset) {
    return span.start <= offset && offset < span.end;
}

static inline uint64_t span_overlap(struct span a, struct span b) {
    return excess(least(a.end, b.end), most(a.start, b.start));
}

/* The part of `span` that lies in a block, counted from the block's start. */
static inline struct span span_in_block(struct span span, uint64_t block) {
    uint64_t base = block * BLOCK_BYTES;
    return (struct span){least(excess(span.start, base), BLOCK_BYTES),
                         least(excess(span.end, base), BLOCK_BYTES)};
}

/* `piece` counts from the start of the object, or of the block. */
static inline unsigned piece_bit(uint64_t piece) {
    return 1U << (piece % BLOCK_PIECES);
}

/* Of an object, or a block, of `size` bytes. */
static inline uint32_t piece_length(uint64_t size, uint64_t piece) {
    return (uint32_t)least(PIECE_BYTES, excess(size, piece * PIECE_BYTES));
}

/* The pieces of a block that `span` touches. */
static inline unsigned pieces_touched(struct span span, uint64_t block) {
    struct span part = span_in_block(span, block);
    if (part.start >= part.end)
        return 0;
    return (1U << units_in(part.end, PIECE_BYTES)) - (1U << (part.start / PIECE_BYTES));
}

/* The bytes in those pieces of a block of `length` bytes. */
static inline uint64_t pieces_bytes(uint64_t length, unsigned pieces) {
    uint64_t bytes = 0;
    for (; pieces; pieces &= pieces - 1)
        bytes += piece_length(length, (unsigned)__builtin_ctz(pieces));
    return bytes;
}

/* The pages of a piece that `span` touches, as a bit mask. */
static inline uint16_t pages_touched(struct span span, uint64_t piece) {
    uint64_t base = piece * PIECE_BYTES;
    uint64_t start = least(excess(span.start, base), PIECE_BYTES);
    uint64_t end = least(excess(span.end, base), PIECE_BYTES);
    return start < end ? (uint16_t)((1U << units_in(end, PAGE_BYTES)) - (1U << start / PAGE_BYTES))
                       : 0;
}

/* Of those, the ones whose last byte it holds. */
static inline uint16_t pages_finished(struct span span, uint64_t piece) {
    span.start -= span.start % PAGE_BYTES;
    span.end -= span.end % PAGE_BYTES;
    return pages_touched(span, piece);
}

static inline uint64_t pages_bytes(uint16_t pages) {
    return (uint64_t)__builtin_popcount(pages) * PAGE_BYTES;
}
