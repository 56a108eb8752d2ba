/* backend/aws/keys.h: one set of keys. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stdint.h>

struct aws_keys {
    char *id, *secret;
    char *token;        /* NULL unless they are temporary */
    int64_t expires_ms; /* 0: not known */
    bool fixed;         /* looking again cannot give others */
    char origin[128];   /* for messages: "the profile 'prod'" */
};

/* Copies the texts, and sets nothing else. `token` and `expiration` (RFC 3339) may be NULL or "".
 * Fails if a key is missing, or could not go in a header. */
int aws_keys_set(struct aws_keys *keys, const char *id, const char *secret, const char *token,
                 const char *expiration, struct err *err);
/* Whether a server's message repeats the secret or the token. */
bool aws_keys_appear_in(const struct aws_keys *keys, const char *text);
/* Wipes them. A zeroed set is fine. */
void aws_keys_free(struct aws_keys *keys);
