#include "gc/model/user_note.h"

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/reserved.h"
#include "gc/model/trash_manifest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { USER_NOTE_VERSION = 1 };

char *user_note_encode(const struct user_note *note) {
    json_t *json = json_pack("{s:i,s:o,s:s,s:s,s:b}", "version", USER_NOTE_VERSION, "table",
                             manifest_encode_path(note->address), "format", note->format,
                             "namespace", note->space, "read_whole", note->whole);
    if (note->away)
        json_object_set_new(json, "needs_catalog", json_true());
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

char *user_note_key(const char *table, const struct user_note *note) {
    char *text = user_note_encode(note);
    char *key = xasprintf("%s" RESERVED_USERS "%016" PRIx64 ".v1-user", table,
                          (uint64_t)XXH64(text, strlen(text), 0));
    free(text);
    return key;
}

static int decode(struct user_note *out, json_t *json, struct err *err) {
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (version > USER_NOTE_VERSION)
        return err_set(err, ERR_UNSUPPORTED, "a newer release of Tarn wrote the note; upgrade");
    const char *address = NULL;
    const char *format = NULL;
    const char *space = NULL;
    int whole = 0;
    if (version == USER_NOTE_VERSION &&
        json_unpack(json, "{s:s,s:s,s:s,s:b}", "table", &address, "format", &format, "namespace",
                    &space, "read_whole", &whole) == 0) {
        *out = (struct user_note){xstrdup(address), xstrdup(format), xstrdup(space), whole,
                                  json_is_true(json_object_get(json, "needs_catalog"))};
        if (percent_decode(out->address) && strstr(out->address, "://") &&
            text_ends_with(out->address, "/"))
            return 0;
        user_note_free(out);
    }
    return err_set(err, ERR_CORRUPT, "the note is damaged");
}

int user_note_decode(struct user_note *out, const char *bytes, size_t length, struct err *err) {
    *out = (struct user_note){0};
    json_t *json = json_loadb(bytes, length, JSON_REJECT_DUPLICATES, NULL);
    int rc = decode(out, json, err);
    json_decref(json);
    return rc;
}

void user_note_free(struct user_note *note) {
    free(note->address);
    free(note->format);
    free(note->space);
    *note = (struct user_note){0};
}
