#include "fs/ops/failures.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FAILURES = 1000 };

struct failure {
    char *key;
    int error;
    bool reported;
};

static bool concerns(const struct failure *failure, const char *key) {
    bool is_folder = !*key || text_ends_with(key, "/");
    return is_folder ? text_starts_with(failure->key, key) : strcmp(failure->key, key) == 0;
}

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
    failures->items[failures->count++] = (struct failure){xstrdup(key), error, false};
}

void failures_clear(struct failures *failures, const char *key) {
    for (size_t i = failures->count; i-- > 0;)
        if (concerns(&failures->items[i], key))
            drop(failures, i);
}

int failures_find(const struct failures *failures, const char *key) {
    for (size_t i = 0; i < failures->count; i++)
        if (concerns(&failures->items[i], key))
            return failures->items[i].error;
    return 0;
}

int failures_report(struct failures *failures, const char *key) {
    int error = 0;
    for (size_t i = 0; i < failures->count; i++) {
        struct failure *failure = &failures->items[i];
        if (!failure->reported && concerns(failure, key)) {
            failure->reported = true;
            error = failure->error;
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
