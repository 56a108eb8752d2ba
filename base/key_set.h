/* base/key_set.h: a set of strings, which it copies. `{0}` is an empty one. No lock. */
#pragma once

#include <stdbool.h>

struct key_set {
    void *tree;
};

/* False if it was there already. */
bool key_set_add(struct key_set *set, const char *key);
void key_set_remove(struct key_set *set, const char *key);
bool key_set_has(const struct key_set *set, const char *key);
/* Leaves the set empty. */
void key_set_free(struct key_set *set);
