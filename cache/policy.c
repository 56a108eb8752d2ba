#include "cache/policy.h"

#include "cache/geometry.h"

void policy_init(struct policy *policy, enum cache_policy kind, uint64_t capacity,
                 size_t max_count) {
    *policy = (struct policy){
        .capacity = capacity,
        .protected_capacity = kind == CACHE_SLRU ? capacity / 5 * 4 : 0,
        .max_count = max_count,
    };
    for (int segment = 0; segment < SEGMENT_COUNT; segment++)
        TAILQ_INIT(&policy->queues[segment]);
}

static void join(struct policy *policy, struct policy_node *node, enum segment segment) {
    node->segment = segment;
    TAILQ_INSERT_TAIL(&policy->queues[segment], node, link);
    policy->segment_used[segment] += node->weight;
}

static void leave(struct policy *policy, struct policy_node *node) {
    TAILQ_REMOVE(&policy->queues[node->segment], node, link);
    policy->segment_used[node->segment] -= node->weight;
}

static void move(struct policy *policy, struct policy_node *node, enum segment segment) {
    leave(policy, node);
    join(policy, node, segment);
}

static void demote_overflow(struct policy *policy) {
    while (policy->segment_used[SEGMENT_PROTECTED] > policy->protected_capacity)
        move(policy, TAILQ_FIRST(&policy->queues[SEGMENT_PROTECTED]), SEGMENT_PROBATION);
}

void policy_put(struct policy *policy, struct policy_node *node, uint32_t weight) {
    if (node->segment == SEGMENT_NONE) {
        node->weight = 0;
        join(policy, node, SEGMENT_PROBATION);
        policy->count++;
    }
    policy->used = policy->used - node->weight + weight;
    policy->segment_used[node->segment] -= node->weight;
    policy->segment_used[node->segment] += weight;
    node->weight = weight;
    demote_overflow(policy);
}

void policy_remove(struct policy *policy, struct policy_node *node) {
    if (node->segment == SEGMENT_NONE)
        return;
    leave(policy, node);
    policy->used -= node->weight;
    policy->count--;
    *node = (struct policy_node){0};
}

void policy_touch(struct policy *policy, struct policy_node *node) {
    if (node->segment != SEGMENT_NONE)
        move(policy, node, node->segment);
}

void policy_promote(struct policy *policy, struct policy_node *node) {
    if (node->segment != SEGMENT_PROBATION || node->weight > policy->protected_capacity) {
        policy_touch(policy, node);
        return;
    }
    move(policy, node, SEGMENT_PROTECTED);
    demote_overflow(policy);
}

void policy_set_doomed(struct policy *policy, struct policy_node *node, bool doomed) {
    if (node->segment != SEGMENT_NONE && doomed != (node->segment == SEGMENT_DOOMED))
        move(policy, node, doomed ? SEGMENT_DOOMED : SEGMENT_PROBATION);
}

bool policy_fits(const struct policy *policy, const struct policy_node *node, uint32_t weight) {
    if (node->segment == SEGMENT_NONE && policy->count >= policy->max_count)
        return false;
    return policy->used - node->weight + weight + policy->overhead <= policy->capacity;
}

bool policy_overfull(const struct policy *policy) {
    return policy->count > 0 && (policy->used + policy->overhead > policy->capacity ||
                                 policy->count > policy->max_count);
}

uint64_t policy_room(const struct policy *policy) {
    return excess(policy->capacity, policy->used + policy->overhead);
}

struct policy_node *policy_next(const struct policy *policy, const struct policy_node *node) {
    struct policy_node *next = node ? TAILQ_NEXT(node, link) : NULL;
    int segment = node ? (int)node->segment : SEGMENT_NONE;
    while (!next && ++segment < SEGMENT_COUNT)
        next = TAILQ_FIRST(&policy->queues[segment]);
    return next;
}

struct policy_node *policy_victim(const struct policy *policy, const struct policy_node *spared) {
    struct policy_node *first = policy_next(policy, NULL);
    return first && first == spared ? policy_next(policy, first) : first;
}
