#include "fs/write/entry.h"

#include "base/text.h"

#include <string.h>

#define ENTRY_VERSION "tarn-staging 1"

enum { FIELD_VERSION, FIELD_STORE, FIELD_KEY, FIELD_UPLOAD, FIELD_COUNT };

void entry_encode(const char *identity, const struct leftover *leftover, struct buf *out) {
    const char *fields[FIELD_COUNT] = {ENTRY_VERSION, identity, leftover->key,
                                       leftover->upload_id ? leftover->upload_id : ""};
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buf_add(out, fields[i], strlen(fields[i]) + 1);
}

int entry_decode(const struct buf *text, const char **identity, struct leftover *out,
                 struct err *err) {
    const char *version = buf_text(text);
    if (strlen(version) < text->length && !text_equal(version, ENTRY_VERSION))
        return err_set(err, ERR_UNSUPPORTED, "this release does not know its format");
    const char *fields[FIELD_COUNT];
    size_t at = 0;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (at >= text->length)
            return err_set(err, ERR_CORRUPT, "it is cut short");
        fields[i] = text->data + at;
        at += strlen(fields[i]) + 1;
    }
    const char *id = fields[FIELD_UPLOAD];
    if (at != text->length || (!*id && !strstr(fields[FIELD_KEY], PROBE_PREFIX)))
        return err_set(err, ERR_CORRUPT, "it is damaged");
    *identity = fields[FIELD_STORE];
    *out = (struct leftover){fields[FIELD_KEY], *id ? id : NULL};
    return 0;
}
