#include "backend/azure/cursor.h"

#include "backend/http/url.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool azure_cursor_wants(const struct azure_cursor *cursor, const char *key) {
    int order = cursor->from ? strcmp(key, cursor->from) : 1;
    return order > 0 || (order == 0 && cursor->inclusive);
}

char *azure_cursor_text(const struct azure_cursor *cursor) {
    struct buf text = {0};
    url_add_parameter(&text, cursor->inclusive ? "from" : "after", cursor->from);
    url_add_parameter(&text, "marker", cursor->ahead.marker);
    for (size_t i = 0; i < cursor->ahead.count; i++) {
        const struct object *folder = &cursor->ahead.entries[i].object;
        url_add_parameter(&text, "folder", folder->key);
        url_add_parameter(&text, "etag", folder->etag);
        buf_printf(&text, "&time=%" PRId64, folder->mtime_ms);
    }
    return buf_take(&text);
}

static bool set_once(char **field, const char *value) {
    return !*field && (*field = xstrdup(value));
}

static bool read_field(struct azure_cursor *out, const char *name, const char *value) {
    struct azure_page *ahead = &out->ahead;
    if (text_equal(name, "from") || text_equal(name, "after")) {
        out->inclusive = text_equal(name, "from");
        return set_once(&out->from, value);
    }
    if (text_equal(name, "marker"))
        return set_once(&ahead->marker, value);
    if (text_equal(name, "folder")) {
        *ARRAY_ADD(ahead->entries, ahead->count) =
            (struct azure_entry){{xstrdup(value), xstrdup(""), 0, 0}, AZURE_FOLDER};
        return text_ends_with(value, "/");
    }
    if (ahead->count == 0)
        return false;
    struct object *folder = &ahead->entries[ahead->count - 1].object;
    if (!text_equal(name, "etag"))
        return text_equal(name, "time") && text_to_int64(value, strlen(value), &folder->mtime_ms);
    text_assign(&folder->etag, value);
    return true;
}

bool azure_cursor_read(struct azure_cursor *out, const char *text) {
    *out = (struct azure_cursor){0};
    char *copy = xstrdup(text), *rest = copy;
    bool valid = true;
    for (char *value; valid && (value = strsep(&rest, "&"));) {
        const char *name = strsep(&value, "=");
        valid = value && percent_decode(value) && read_field(out, name, value);
    }
    free(copy);
    return valid;
}

void azure_cursor_free(struct azure_cursor *cursor) {
    free(cursor->from);
    azure_page_free(&cursor->ahead);
    *cursor = (struct azure_cursor){0};
}
