/* staged_added_keys(): the `add` actions of a Delta commit, which has one action in each line. */
#include "fs/write/write.h"

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

enum { READ_STEP = 64 << 10, LONGEST_LINE = 16 << 20 };

static void read_action(const char *line, size_t length, const char *key, struct strings *out) {
    json_t *action = json_loadb(line, length, JSON_DECODE_INT_AS_REAL, NULL);
    char *path =
        xstrdup(json_string_value(json_object_get(json_object_get(action, "add"), "path")));
    if (path && percent_decode(path))
        strings_adopt(out, xasprintf("%.*s%s", (int)key_table_length(key), key, path));
    free(path);
    json_decref(action);
}

void staged_added_keys(struct staged *file, const char *key, struct strings *out) {
    char *bytes = xmalloc(READ_STEP);
    struct buf line = {0};
    struct err err;
    size_t got;
    for (uint64_t at = 0; staged_read(file, at, bytes, READ_STEP, &got, &err) == 0 && got > 0;
         at += got) {
        for (size_t i = 0; i < got; i++) {
            if (bytes[i] == '\n') {
                read_action(buf_text(&line), line.length, key, out);
                buf_truncate(&line, 0);
            } else if (line.length < LONGEST_LINE) {
                buf_add_char(&line, bytes[i]);
            }
        }
    }
    read_action(buf_text(&line), line.length, key, out);
    buf_free(&line);
    free(bytes);
}
