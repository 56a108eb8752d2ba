/* fs/write/unsent.h: files that were closed but never reached the store, kept in the folder
 * `unsent` of the state folder. Mounts and commands share it, and any thread may call.
 *
 * Each has a record, ID.record, and unless its content is incomplete its bytes, ID.data. The record
 * is fields that each end in a NUL, because a key need not be UTF-8. The first is the version. */
#pragma once

#include "backend/store.h"

enum unsent_kind {
    UNSENT_FAILED,     /* the upload failed */
    UNSENT_INCOMPLETE, /* a write to the staging disk failed, so there is nothing to send */
    UNSENT_CONFLICT,   /* another client's version won, and the writer was told */
};

enum { UNSENT_ID_DIGITS = 16 };

struct unsent {
    char id[UNSENT_ID_DIGITS + 1];
    char *key;
    char *etag;  /* of the version that it was to replace, or NULL */
    char *token; /* of the upload, which may have landed unseen */
    char *reason;
    enum unsent_kind kind;
    int error; /* the errno that its close gave */
    uint64_t size;
    bool is_update; /* it started from that version's bytes */
    struct permissions permissions;
};

struct unsent_list {
    struct unsent *items;
    size_t count;
};

struct unsent unsent_copy(const struct unsent *file);
void unsent_free(struct unsent *file);
void unsent_list_free(struct unsent_list *list);

/* Writes the record durably, and keeps the bytes of `fd` unless the file is incomplete. */
int unsent_save(const char *state_dir, const struct store *store, const struct unsent *file, int fd,
                struct err *err);
/* Adds that store's files whose keys start with `prefix`. */
int unsent_load(const char *state_dir, const struct store *store, const char *prefix,
                struct unsent_list *out, struct err *err);
/* False only if its record has certainly gone. */
bool unsent_exists(const char *state_dir, const struct unsent *file);
int unsent_remove(const char *state_dir, const struct unsent *file, struct err *err);
/* Where its bytes are, or NULL if there are none. The caller frees it. */
char *unsent_data_path(const char *state_dir, const struct unsent *file);
