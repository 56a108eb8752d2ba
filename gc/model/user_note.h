/* gc/model/user_note.h: `_tarn/users/ID.v1-user`, which says that another table uses the files of
 * this one. Pure. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stddef.h>

enum { USER_NOTE_MAX_BYTES = 64 << 10 };

struct user_note {
    char *address, *format;
    char *space; /* names the host or endpoint on which the address holds, or is "" */
    bool whole;  /* it has been read whole, so a later refusal may hide what it needs */
    bool away;   /* only a catalog can find its metadata, so an empty root does not show it gone */
};

/* The key follows from the content, so a note is never rewritten. The caller frees each text. */
char *user_note_key(const char *table, const struct user_note *note);
char *user_note_encode(const struct user_note *note);
/* On success the caller frees *out. */
int user_note_decode(struct user_note *out, const char *bytes, size_t length, struct err *err);
void user_note_free(struct user_note *note);
