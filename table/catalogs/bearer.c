#include "table/catalogs/bearer.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LARGEST_SECRET = 64 << 10 };
#define LONGEST_MARGIN_MS (5 * MINUTE_MS)

struct bearer {
    char *file, *variable; /* one of them has the secret; a file is read anew for each token */
    bool is_credential;    /* and not a token */
    struct url issuer;
    bool is_elsewhere, ends_in_slash; /* the issuer's address */
    struct buf form; /* the fields of the request for a token, without the credential */

    struct lock lock; /* guards the rest, and is held while a token is fetched */
    char *token, *client_secret;
    int64_t renew_us;
};

static void wipe(char *secret) {
    if (secret)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}

static bool fits_header(const char *token) {
    const char *at = token;
    while (isgraph((unsigned char)*at))
        at++;
    return at > token && !*at;
}

static int read_secret(const struct bearer *bearer, char **out, struct err *err) {
    struct buf text = {0};
    int rc = bearer->file ? file_read(bearer->file, LARGEST_SECRET, &text, err) : 0;
    if (bearer->variable && aws_variable(bearer->variable))
        buf_add_text(&text, aws_variable(bearer->variable));
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        buf_truncate(&text, text.length - 1);
    *out = buf_take(&text);
    /* What stands in place of a variable's name may be the secret itself. */
    if (rc == 0 && (bearer->is_credential ? !**out : !fits_header(*out)))
        rc = err_set(err, ERR_DENIED, "%s holds no %s",
                     bearer->file ? bearer->file : "the variable for its secret",
                     bearer->is_credential ? "ID:SECRET" : "token of one line");
    if (rc < 0)
        err->code = ERR_DENIED;
    return rc;
}

static int ask_issuer(struct bearer *bearer, struct web *web, char *credential,
                      struct web_call *call, struct err *err) {
    char *colon = strchr(credential, ':');
    if (colon)
        *colon = '\0';
    wipe(bearer->client_secret);
    bearer->client_secret = xstrdup(colon ? colon + 1 : credential);
    struct buf form = {0};
    buf_add_text(&form, buf_text(&bearer->form));
    url_add_parameter(&form, "client_id", colon ? credential : NULL);
    url_add_parameter(&form, "client_secret", bearer->client_secret);
    *call = (struct web_call){.server = &bearer->issuer,
                              .path = bearer->ends_in_slash ? "/" : "",
                              .body = form.data,
                              .content_type = "application/x-www-form-urlencoded",
                              .secret = bearer->client_secret,
                              .never_signed = bearer->is_elsewhere};
    int rc = web_send(web, call, err);
    wipe(buf_take(&form));
    const char *token = web_text(call->reply, "access_token");
    if (rc == 0 && !(token && fits_header(token)))
        rc = err_set(err, ERR_DENIED, "its reply has no access_token");
    if (rc < 0 && err->code == ERR_IO)
        err->code = ERR_DENIED;
    return rc < 0 ? err_prefix(err, "cannot get a token from %s", bearer->issuer.authority) : 0;
}

/* Needs the lock. */
static int renew(struct bearer *bearer, struct web *web, struct err *err) {
    char *secret;
    int64_t start_us = web->clock->steady_us(web->clock);
    struct web_call call = {0};
    int rc = read_secret(bearer, &secret, err);
    if (rc == 0 && bearer->is_credential)
        rc = ask_issuer(bearer, web, secret, &call, err);
    if (rc == 0) {
        wipe(bearer->token);
        bearer->token =
            xstrdup(bearer->is_credential ? web_text(call.reply, "access_token") : secret);
        double seconds = json_number_value(json_object_get(call.reply, "expires_in"));
        int64_t life_ms = seconds > 0 ? (int64_t)MIN(seconds * SECOND_MS, 365 * DAY_MS) : 0;
        bearer->renew_us = seconds > 0
                               ? start_us + 1000 * (life_ms - MIN(life_ms / 5, LONGEST_MARGIN_MS))
                               : INT64_MAX;
    }
    web_call_free(&call);
    wipe(secret);
    return rc;
}

/* Copies of the secrets, which another thread may replace at any moment. */
struct shown {
    char *token, *client_secret;
};

/* `refused` is a token that will not do, or NULL. */
static int take_token(struct bearer *bearer, struct web *web, const char *refused,
                      struct shown *out, struct err *err) {
    lock_take(&bearer->lock);
    bool is_due = !bearer->token || text_equal(bearer->token, refused) ||
                  web->clock->steady_us(web->clock) >= bearer->renew_us;
    int rc = is_due ? renew(bearer, web, err) : 0;
    *out = (struct shown){xstrdup(bearer->token), xstrdup(bearer->client_secret)};
    lock_release(&bearer->lock);
    return rc;
}

int bearer_send(struct bearer *bearer, struct web *web, struct web_call *call, bool *renewed,
                struct err *err) {
    *renewed = false;
    if (!bearer)
        return web_send(web, call, err);
    struct shown shown, next = {0};
    call->status = 0;
    int rc = take_token(bearer, web, NULL, &shown, err);
    call->token = shown.token;
    call->secret = shown.client_secret;
    if (rc == 0)
        rc = web_send(web, call, err);
    if ((call->status == 401 || call->status == 419) &&
        take_token(bearer, web, shown.token, &next, err) == 0)
        *renewed = bearer->is_credential || !text_equal(next.token, shown.token);
    call->token = call->secret = NULL;
    wipe(shown.token);
    wipe(shown.client_secret);
    wipe(next.token);
    wipe(next.client_secret);
    return rc;
}

/* Only the user says where a credential goes: a catalog's own word on that is ignored. */
static int find_issuer(struct bearer *bearer, const struct catalog_uri *uri, struct err *err) {
    const char *named = catalog_uri_get(uri, "oauth2-server-uri"),
               *scope = catalog_uri_get(uri, "scope");
    char *address = named ? xstrdup(named) : xasprintf("%s/v1/oauth/tokens", uri->target);
    bearer->is_elsewhere = named != NULL;
    bearer->ends_in_slash = text_ends_with(address, "/");
    int rc = url_parse(&bearer->issuer, address, err);
    free(address);
    url_add_parameter(&bearer->form, "grant_type", "client_credentials");
    url_add_parameter(&bearer->form, "scope", scope ? scope : "catalog");
    url_add_parameter(&bearer->form, "audience", catalog_uri_get(uri, "audience"));
    url_add_parameter(&bearer->form, "resource", catalog_uri_get(uri, "resource"));
    return rc < 0 ? err_prefix(err, "oauth2-server-uri") : 0;
}

int bearer_open(struct bearer **out, const struct catalog_uri *uri, struct err *err) {
    bool usual = catalog_uri_takes_usual_secret(uri);
    const struct {
        const char *file, *variable;
        bool is_credential;
    } choices[] = {
        {catalog_uri_get(uri, "token-file"), NULL, false},
        {NULL, catalog_uri_get(uri, "token-env"), false},
        {catalog_uri_get(uri, "credential-file"), NULL, true},
        {NULL, catalog_uri_get(uri, "credential-env"), true},
        {NULL, usual && aws_variable(TOKEN_VARIABLE) ? TOKEN_VARIABLE : NULL, false},
        {NULL, usual && aws_variable(CREDENTIAL_VARIABLE) ? CREDENTIAL_VARIABLE : NULL, true},
    };
    struct bearer *bearer = *out = NULL;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        if (!choices[i].file && !choices[i].variable)
            continue;
        if (bearer)
            return err_set(err, ERR_USAGE,
                           "it is given two secrets; give one token or one credential");
        bearer = *out = xcalloc(1, sizeof *bearer);
        bearer->file = xstrdup(choices[i].file);
        bearer->variable = xstrdup(choices[i].variable);
        bearer->is_credential = choices[i].is_credential;
        lock_init(&bearer->lock, LOCK_CATALOG_TOKEN);
    }
    if (!bearer)
        return 0;
    char *secret;
    int rc = read_secret(bearer, &secret, err);
    wipe(secret);
    if (rc < 0)
        err->code = ERR_USAGE;
    return rc == 0 && bearer->is_credential ? find_issuer(bearer, uri, err) : rc;
}

void bearer_close(struct bearer *bearer) {
    if (!bearer)
        return;
    free(bearer->file);
    free(bearer->variable);
    url_free(&bearer->issuer);
    buf_free(&bearer->form);
    lock_destroy(&bearer->lock);
    wipe(bearer->token);
    wipe(bearer->client_secret);
    free(bearer);
}
