#include "fs/ops/failures.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FAILURES = 1000 };

struct failure {
    char *key;
    int error;
};

static void drop(struct failures *failures, size_t index) {
    free(failures->items[index].key);
    failures->count--;
    memmove(&failures->items[index], &failures->items[index + 1],
            (failures->count - index) * sizeof *failures->items);
}

void failures_add(struct failures *failures, const char *key, int error) {
    failures_clear(failures, key);
    if (!failures->items)
        failures->items = xcalloc(MAX_FAILURES, sizeof *failures->items);
    if (failures->count == MAX_FAILURES)
        drop(failures, 0);
    failures->items[failures->count++] = (struct failure){xstrdup(key), error};
}

void failures_clear(struct failures *failures, const char *key) {
    for (size_t i = failures->count; i-- > 0;)
        if (strcmp(failures->items[i].key, key) == 0)
            drop(failures, i);
}

int failures_take(struct failures *failures, const char *key) {
    bool is_folder = !*key || text_ends_with(key, "/");
    int error = 0;
    for (size_t i = failures->count; i-- > 0;) {
        const struct failure *failure = &failures->items[i];
        if (is_folder ? text_starts_with(failure->key, key) : strcmp(failure->key, key) == 0) {
            error = failure->error;
            drop(failures, i);
        }
    }
    return error;
}

void failures_free(struct failures *failures) {
    while (failures->count > 0)
        drop(failures, failures->count - 1);
    free(failures->items);
    failures->items = NULL;
}
