#include "backend/aws/keys.h"

#include "base/mem.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

static bool has_control_character(const char *text) {
    for (; text && *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return true;
    return false;
}

int aws_keys_set(struct aws_keys *keys, const char *id, const char *secret, const char *token,
                 const char *expiration, struct err *err) {
    if (!id || !*id)
        return err_set(err, ERR_DENIED, "the access key id is missing");
    if (!secret || !*secret)
        return err_set(err, ERR_DENIED, "the secret access key is missing");
    if (has_control_character(id) || has_control_character(secret) || has_control_character(token))
        return err_set(err, ERR_DENIED,
                       "a key holds a line end or another control character; remove it");
    keys->expires_ms = 0;
    if (expiration && *expiration && parse_time(expiration, &keys->expires_ms, err) < 0)
        return err_set(err, ERR_DENIED, "the keys' expiration is not an RFC 3339 time");
    keys->id = xstrdup(id);
    keys->secret = xstrdup(secret);
    keys->token = token && *token ? xstrdup(token) : NULL;
    return 0;
}

bool aws_keys_appear_in(const struct aws_keys *keys, const char *text) {
    return (keys->secret && strstr(text, keys->secret)) ||
           (keys->token && strstr(text, keys->token));
}

static void wipe(char *text) {
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}

void aws_keys_free(struct aws_keys *keys) {
    free(keys->id);
    wipe(keys->secret);
    wipe(keys->token);
    *keys = (struct aws_keys){0};
}
