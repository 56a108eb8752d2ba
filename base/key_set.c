#include "base/key_set.h"

#include "base/mem.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

bool key_set_add(struct key_set *set, const char *key) {
    if (key_set_has(set, key))
        return false;
    if (!tsearch(xstrdup(key), &set->tree, compare))
        abort(); /* out of memory, as in base/mem.h */
    return true;
}

void key_set_remove(struct key_set *set, const char *key) {
    char **node = (char **)tfind(key, &set->tree, compare);
    if (!node)
        return;
    char *copy = *node;
    tdelete(key, &set->tree, compare);
    free(copy);
}

bool key_set_has(const struct key_set *set, const char *key) {
    return tfind(key, &set->tree, compare) != NULL;
}

void key_set_free(struct key_set *set) {
    tdestroy(set->tree, free);
    set->tree = NULL;
}
