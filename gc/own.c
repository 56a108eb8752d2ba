/* A name is STEM.EXPIRY.v1-KIND. No engine's glob (*.parquet, *.json, *.avro) matches one. */
#include "gc/own.h"

#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *folder, *ending;
} forms[] = {
    [OWN_COPY] = {OWN_TRASH, ".v1-copy"},
    [OWN_MANIFEST] = {OWN_TRASH, ".v1-manifest"},
    [OWN_END] = {OWN_TRASH, ".v1-end"},
    [OWN_HOLD] = {OWN_HOLDS, ".v1-hold"},
};

static bool read_expiry(const char *path, const char *ending, int64_t *out) {
    if (!text_ends_with(path, ending))
        return false;
    const char *end = path + strlen(path) - strlen(ending);
    const char *dot = memrchr(path, '.', (size_t)(end - path));
    return dot && text_to_int64(dot + 1, (size_t)(end - dot - 1), out);
}

const char *own_folder_in(const char *key) {
    if (text_starts_with(key, OWN_FOLDER))
        return key;
    const char *found = strstr(key, "/" OWN_FOLDER);
    return found ? found + 1 : NULL;
}

struct own_object own_parse(const char *path) {
    if (!text_starts_with(path, OWN_FOLDER))
        return (struct own_object){OWN_NONE, INT64_MAX};
    for (enum own_kind kind = OWN_COPY; kind <= OWN_HOLD; kind++) {
        int64_t expires_ms = 0;
        if (text_starts_with(path, forms[kind].folder) &&
            read_expiry(path, forms[kind].ending, &expires_ms))
            return (struct own_object){kind, expires_ms};
    }
    bool hold = text_starts_with(path, OWN_HOLDS) && !text_ends_with(path, "/");
    return (struct own_object){hold ? OWN_HOLD : OWN_OTHER, INT64_MAX};
}

char *own_key(const char *table, const char *stem, struct own_object object) {
    return xasprintf("%s%s%s.%" PRId64 "%s", table, forms[object.kind].folder, stem,
                     object.expires_ms, forms[object.kind].ending);
}
