/* cache/policy.h: the order of eviction in one tier, under SLRU or LRU. It only keeps the order and
 * the sums: the caller asks for victims and removes them. No I/O and no lock. */
#pragma once

#include "cache/cache.h"

#include <sys/queue.h>

/* In the order of eviction. LRU leaves the protected segment empty. */
enum segment { SEGMENT_NONE, SEGMENT_DOOMED, SEGMENT_PROBATION, SEGMENT_PROTECTED, SEGMENT_COUNT };

/* Part of whatever is cached. Zeroed, it is in no tier. */
struct policy_node {
    TAILQ_ENTRY(policy_node) link;
    uint32_t weight;
    enum segment segment;
};

struct policy {
    uint64_t capacity, protected_capacity;
    uint64_t overhead; /* what counts against the capacity besides the nodes; the caller's to set */
    uint64_t used, segment_used[SEGMENT_COUNT];
    size_t count, max_count;
    TAILQ_HEAD(policy_queue, policy_node) queues[SEGMENT_COUNT]; /* the oldest first */
};

void policy_init(struct policy *policy, enum cache_policy kind, uint64_t capacity,
                 size_t max_count);

/* Adds the node as the newest on probation, or changes its weight where it is. */
void policy_put(struct policy *policy, struct policy_node *node, uint32_t weight);

/* These leave alone a node that is in no tier. */
void policy_remove(struct policy *policy, struct policy_node *node);
/* The same access goes on: the node becomes the newest of its segment. */
void policy_touch(struct policy *policy, struct policy_node *node);
/* Another access: under SLRU the node is protected, which may put others back on probation. */
void policy_promote(struct policy *policy, struct policy_node *node);
/* A doomed node goes before all others, whatever its accesses, until it is put back. */
void policy_set_doomed(struct policy *policy, struct policy_node *node, bool doomed);

/* Whether policy_put() would stay within the limits. */
bool policy_fits(const struct policy *policy, const struct policy_node *node, uint32_t weight);
bool policy_overfull(const struct policy *policy);
uint64_t policy_room(const struct policy *policy);

/* The node that goes after `node`, or first if that is NULL; NULL at the end. */
struct policy_node *policy_next(const struct policy *policy, const struct policy_node *node);
/* The first to go, other than `spared`. */
struct policy_node *policy_victim(const struct policy *policy, const struct policy_node *spared);
