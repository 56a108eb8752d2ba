/* The eviction policy against a model that keeps no lists: each item has a segment and a time. */
#include "cache/policy.h"
#include "tests/support/unit.h"

enum { ITEMS = 40, CAPACITY = 1000, MAX_COUNT = 20 };

struct model {
    struct item {
        enum segment segment;
        uint32_t weight;
        uint64_t time;
    } items[ITEMS];
    uint64_t now, protected_capacity;
};

static uint64_t model_used(const struct model *model, enum segment segment) {
    uint64_t used = 0;
    for (int i = 0; i < ITEMS; i++)
        used += model->items[i].segment == segment ? model->items[i].weight : 0;
    return used;
}

static int model_oldest(const struct model *model, enum segment segment) {
    int oldest = -1;
    for (int i = 0; i < ITEMS; i++)
        if (model->items[i].segment == segment &&
            (oldest < 0 || model->items[i].time < model->items[oldest].time))
            oldest = i;
    return oldest;
}

static int model_victim(const struct model *model) {
    int victim = -1;
    for (enum segment segment = SEGMENT_DOOMED; segment < SEGMENT_COUNT && victim < 0; segment++)
        victim = model_oldest(model, segment);
    return victim;
}

static bool model_overfull(const struct model *model) {
    uint64_t used = 0;
    size_t count = 0;
    for (int i = 0; i < ITEMS; i++) {
        used += model->items[i].weight;
        count += model->items[i].segment != SEGMENT_NONE;
    }
    return used > CAPACITY || count > MAX_COUNT;
}

static void model_move(struct model *model, int i, enum segment segment) {
    model->items[i].segment = segment;
    model->items[i].time = ++model->now;
}

static void random_step(struct rng *rng, struct model *model, struct policy *policy,
                        struct policy_node *nodes) {
    int i = (int)rng_below(rng, ITEMS);
    struct item *item = &model->items[i];
    enum segment segment = item->segment;
    uint64_t choice = rng_below(rng, 20);
    if (choice < 8) {
        item->weight = 1 + (uint32_t)rng_below(rng, 120);
        if (segment == SEGMENT_NONE)
            model_move(model, i, SEGMENT_PROBATION);
        bool fits = policy_fits(policy, &nodes[i], item->weight);
        assert_int_equal(fits, !model_overfull(model));
        policy_put(policy, &nodes[i], item->weight);
    } else if (choice < 15) {
        bool rises = segment == SEGMENT_PROBATION && model->protected_capacity > 0;
        model_move(model, i, rises ? SEGMENT_PROTECTED : segment);
        policy_promote(policy, &nodes[i]);
    } else if (choice < 17) {
        model_move(model, i, segment);
        policy_touch(policy, &nodes[i]);
    } else if (choice < 19) {
        bool doomed = choice == 17;
        if (segment != SEGMENT_NONE && doomed != (segment == SEGMENT_DOOMED))
            model_move(model, i, doomed ? SEGMENT_DOOMED : SEGMENT_PROBATION);
        policy_set_doomed(policy, &nodes[i], doomed);
    } else {
        *item = (struct item){0};
        policy_remove(policy, &nodes[i]);
    }
    while (model_used(model, SEGMENT_PROTECTED) > model->protected_capacity)
        model_move(model, model_oldest(model, SEGMENT_PROTECTED), SEGMENT_PROBATION);
}

static void run_against_model(enum cache_policy kind, uint64_t seed) {
    struct rng rng = {seed};
    struct model model = {.protected_capacity = kind == CACHE_SLRU ? CAPACITY * 4 / 5 : 0};
    struct policy policy;
    struct policy_node nodes[ITEMS] = {0};
    policy_init(&policy, kind, CAPACITY, MAX_COUNT);
    for (int step = 0; step < 2000; step++) {
        random_step(&rng, &model, &policy, nodes);
        while (model_overfull(&model)) {
            int victim = model_victim(&model);
            assert_true(policy_overfull(&policy));
            if (policy_victim(&policy, NULL) != &nodes[victim])
                fail_msg("seed %d, step %d: the victim should be %d", (int)seed, step, victim);
            policy_remove(&policy, &nodes[victim]);
            model.items[victim] = (struct item){0};
        }
        assert_false(policy_overfull(&policy));
        for (int i = 0; i < ITEMS; i++)
            assert_int_equal(nodes[i].segment, model.items[i].segment);
        for (enum segment segment = SEGMENT_DOOMED; segment < SEGMENT_COUNT; segment++)
            assert_int_equal(policy.segment_used[segment], model_used(&model, segment));
    }
}

static void slru_follows_the_model(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 30; seed++)
        run_against_model(CACHE_SLRU, seed);
}

static void lru_follows_the_model(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 30; seed++)
        run_against_model(CACHE_LRU, seed);
}

static void a_spared_node_is_no_victim(void **state) {
    (void)state;
    struct policy policy;
    struct policy_node nodes[2] = {0};
    policy_init(&policy, CACHE_SLRU, 10, 10);
    policy_put(&policy, &nodes[0], 1);
    assert_null(policy_victim(&policy, &nodes[0]));
    policy_put(&policy, &nodes[1], 1);
    policy_promote(&policy, &nodes[1]);
    assert_ptr_equal(policy_victim(&policy, &nodes[0]), &nodes[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slru_follows_the_model),
        cmocka_unit_test(lru_follows_the_model),
        cmocka_unit_test(a_spared_node_is_no_victim),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
