/* tests/gc/simulation/set.h: a set of small numbers, which is copied by assignment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SIM_SET_WORDS = 16, SIM_SET_SIZE = 64 * SIM_SET_WORDS };

struct sim_set {
    uint64_t words[SIM_SET_WORDS];
};

static inline bool sim_has(const struct sim_set *set, int member) {
    return set->words[member / 64] >> (member % 64) & 1;
}

static inline void sim_add(struct sim_set *set, int member) {
    set->words[member / 64] |= UINT64_C(1) << (member % 64);
}

static inline void sim_remove(struct sim_set *set, int member) {
    set->words[member / 64] &= ~(UINT64_C(1) << (member % 64));
}

static inline void sim_add_all(struct sim_set *set, const struct sim_set *more) {
    for (int i = 0; i < SIM_SET_WORDS; i++)
        set->words[i] |= more->words[i];
}

static inline struct sim_set sim_without(struct sim_set set, const struct sim_set *less) {
    for (int i = 0; i < SIM_SET_WORDS; i++)
        set.words[i] &= ~less->words[i];
    return set;
}

static inline int sim_count(const struct sim_set *set) {
    int count = 0;
    for (int i = 0; i < SIM_SET_WORDS; i++)
        count += set->words[i] ? __builtin_popcountll(set->words[i]) : 0;
    return count;
}

/* The least member that is `from` or more, or -1. */
static inline int sim_next(const struct sim_set *set, int from) {
    for (; from < SIM_SET_SIZE; from = (from / 64 + 1) * 64) {
        uint64_t rest = set->words[from / 64] >> (from % 64);
        if (rest)
            return from + __builtin_ctzll(rest);
    }
    return -1;
}

#define SIM_EACH(member, set)                                                                      \
    for (int(member) = sim_next(set, 0); (member) >= 0; (member) = sim_next(set, (member) + 1))
