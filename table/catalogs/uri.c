#include "table/catalogs/uri.h"

#include "backend/aws/config.h"
#include "base/mem.h"
#include "base/text.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Each of these lists of patterns ends with NULL. */
static const char *const rest_keys[] = {"warehouse",
                                        "prefix",
                                        "token-file",
                                        "token-env",
                                        "credential-file",
                                        "credential-env",
                                        "oauth2-server-uri",
                                        "scope",
                                        "audience",
                                        "resource",
                                        "signing-name",
                                        "signing-region",
                                        NULL};
static const char *const glue_keys[] = {"region", "catalog-id", "endpoint", NULL};
static const char *const secret_keys[] = {"*password", "token", "credential", "*secret*", NULL};

const char *catalog_uri_get(const struct catalog_uri *uri, const char *key) {
    for (size_t i = uri->keys.count; i-- > 0;)
        if (text_equal(uri->keys.items[i], key))
            return uri->values.items[i];
    return NULL;
}

void catalog_uri_free(struct catalog_uri *uri) {
    free(uri->target);
    free(uri->label);
    strings_free(&uri->keys);
    strings_free(&uri->values);
    *uri = (struct catalog_uri){0};
}

static int refuse_secret(const struct catalog_uri *uri, struct err *err) {
    return err_set(err, ERR_USAGE, "a catalog's URI must not hold a secret; put it in %s",
                   uri->kind == CATALOG_POSTGRES ? "PGPASSWORD or ~/.pgpass"
                   : uri->kind == CATALOG_REST   ? TOKEN_VARIABLE
                       " or " CREDENTIAL_VARIABLE
                       ", or name its file with ?token-file= or ?credential-file="
                                               : "the AWS_* variables or files");
}

static int refuse_key(const char *key, const char *advice, struct err *err) {
    bool plain = !key[strspn(key, LETTERS "0123456789-_.")];
    return err_set(err, ERR_USAGE, "this kind of catalog has no parameter%s%.40s; %s",
                   plain ? " " : " of that name", plain ? key : "", advice);
}

static int take_parameters(struct catalog_uri *uri, const char *query, struct err *err) {
    char *copy = xstrdup(query), *rest = copy;
    int rc = 0;
    for (char *value; rc == 0 && (value = strsep(&rest, "&"));) {
        char *key = strsep(&value, "=");
        if (!*key && !value)
            continue;
        if (!value || !percent_decode(key) || !percent_decode(value) || !utf8_valid(value)) {
            rc = err_set(err, ERR_USAGE,
                         "write its parameters as ?KEY=VALUE&KEY=VALUE, and a %% as %%25");
        } else if (name_matches(key, secret_keys)) {
            rc = refuse_secret(uri, err);
        } else {
            strings_add(&uri->keys, key);
            strings_add(&uri->values, value);
        }
    }
    free(copy);
    return rc;
}

static int check_keys(const struct catalog_uri *uri, const char *const *known, struct err *err) {
    struct buf advice = {0};
    for (const char *const *key = known; *key; key++)
        buf_printf(&advice, "%s%s", key == known ? "it takes " : ", ", *key);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < uri->keys.count; i++) {
        const char *key = uri->keys.items[i];
        if (!name_matches(key, known))
            rc = refuse_key(key, advice.data, err);
        else if (text_ends_with(key, "-file") && *uri->values.items[i] != '/')
            rc = err_set(err, ERR_USAGE, "%s needs an absolute path", key);
    }
    buf_free(&advice);
    return rc;
}

static int finish_rest(struct catalog_uri *uri, const char *base, struct err *err) {
    struct url url;
    if (strchr(base, '@'))
        return refuse_secret(uri, err);
    if (url_parse(&url, base, err) < 0)
        return -1;
    const char *warehouse = catalog_uri_get(uri, "warehouse");
    uri->target = url_text(&url);
    uri->label = xasprintf("%s%s%s", uri->target, warehouse ? "?warehouse=" : "",
                           warehouse ? warehouse : "");
    url_free(&url);
    return check_keys(uri, rest_keys, err);
}

static int finish_glue(struct catalog_uri *uri, const char *rest, struct err *err) {
    if (*rest && !text_equal(rest, "//"))
        return err_set(err, ERR_USAGE, "write glue: or glue:?region=NAME&catalog-id=ID");
    const char *id = catalog_uri_get(uri, "catalog-id");
    uri->target = xstrdup("");
    uri->label = xasprintf("glue:%s%s", id ? "?catalog-id=" : "", id ? id : "");
    return check_keys(uri, glue_keys, err);
}

/* SQLAlchemy puts three slashes before the path, and JDBC none or "file:". Their parameters only
 * tune their own drivers. */
static int finish_sqlite(struct catalog_uri *uri, const char *rest, bool jdbc, struct err *err) {
    const char *path = jdbc ? rest : text_after(rest, "///");
    if (path && text_starts_with(path, "file:"))
        path += strlen("file:");
    if (!path || !*path || *path == ':')
        return err_set(err, ERR_USAGE,
                       "name the database's file, as in sqlite:////var/lib/catalog.db");
    while (text_starts_with(path, "//"))
        path++;
    uri->target = xstrdup(path);
    uri->label = xasprintf("sqlite:///%s", path);
    return 0;
}

static void rename_parameter(struct catalog_uri *uri, size_t index, const char *key, char *value) {
    free(uri->keys.items[index]);
    free(uri->values.items[index]);
    uri->keys.items[index] = xstrdup(key);
    uri->values.items[index] = value;
}

static void translate_jdbc(struct catalog_uri *uri, size_t index) {
    const char *key = uri->keys.items[index], *value = uri->values.items[index];
    if (text_equal(key, "currentSchema"))
        rename_parameter(uri, index, "options", xasprintf("-csearch_path=%s", value));
    else if (text_equal(key, "ssl"))
        rename_parameter(uri, index, "sslmode",
                         xstrdup(text_equal(value, "false") ? "prefer" : "verify-full"));
    else if (text_equal(key, "ApplicationName"))
        rename_parameter(uri, index, "application_name", xstrdup(value));
}

static const PQconninfoOption *find_option(const PQconninfoOption *options, const char *key) {
    while (options->keyword && !text_equal(options->keyword, key))
        options++;
    return options->keyword ? options : NULL;
}

static int finish_postgres(struct catalog_uri *uri, const char *rest, struct err *err) {
    const char *at = strrchr(rest, '@');
    if (at && memchr(rest, ':', (size_t)(at - rest)))
        return refuse_secret(uri, err);
    uri->target = xasprintf("postgresql:%s%s", text_starts_with(rest, "//") ? "" : "///", rest);
    uri->label = xstrdup(uri->target);
    PQconninfoOption *options = PQconninfoParse(uri->target, NULL);
    const char *port = options ? find_option(options, "port")->val : NULL;
    int rc = 0;
    if (!options || (port && port[strspn(port, "0123456789,")]))
        rc = err_set(err, ERR_USAGE, "write it as postgresql://USER@HOST:PORT/DATABASE");
    for (size_t i = 0; rc == 0 && i < uri->keys.count; i++) {
        translate_jdbc(uri, i);
        if (!find_option(options, uri->keys.items[i]) || text_equal(uri->keys.items[i], "dbname"))
            rc = refuse_key(uri->keys.items[i], "it takes those of libpq", err);
    }
    PQconninfoFree(options);
    return rc;
}

static bool is_scheme(const char *text, const char *name) {
    return strspn(text, LETTERS) == strlen(name) && strncasecmp(text, name, strlen(name)) == 0;
}

/* `text` is without "jdbc:". The name of a driver may follow the scheme, after a '+'. */
static int take_kind(struct catalog_uri *uri, const char *text, struct err *err) {
    bool has_colon = strchr(text, ':') != NULL;
    if (has_colon && (is_scheme(text, "http") || is_scheme(text, "https")))
        uri->kind = CATALOG_REST;
    else if (has_colon && is_scheme(text, "sqlite"))
        uri->kind = CATALOG_SQLITE;
    else if (has_colon && (is_scheme(text, "postgresql") || is_scheme(text, "postgres")))
        uri->kind = CATALOG_POSTGRES;
    else if (has_colon && is_scheme(text, "glue"))
        uri->kind = CATALOG_GLUE;
    else
        return err_set(err, ERR_USAGE,
                       "Tarn speaks to no such catalog; write http(s)://HOST/PATH for REST, "
                       "sqlite:///PATH, postgresql://USER@HOST/DATABASE or glue:");
    return 0;
}

static int finish(struct catalog_uri *uri, const char *base, bool jdbc, struct err *err) {
    const char *rest = strchr(base, ':') + 1;
    switch (uri->kind) {
    case CATALOG_REST:
        return finish_rest(uri, base, err);
    case CATALOG_SQLITE:
        return finish_sqlite(uri, rest, jdbc, err);
    case CATALOG_POSTGRES:
        return finish_postgres(uri, rest, err);
    default:
        return finish_glue(uri, rest, err);
    }
}

int catalog_uri_parse(struct catalog_uri *out, const char *text, struct err *err) {
    *out = (struct catalog_uri){0};
    const char *after_jdbc = text_after(text, "jdbc:");
    char *base = xstrdup(after_jdbc ? after_jdbc : text), *query = strchr(base, '?');
    if (query)
        *query++ = '\0';
    bool fails = take_kind(out, base, err) < 0 || (query && take_parameters(out, query, err) < 0) ||
                 finish(out, base, after_jdbc != NULL, err) < 0;
    free(base);
    if (fails)
        catalog_uri_free(out);
    return fails ? -1 : 0;
}

/* To SQLAlchemy sqlite:///a/b is relative, but many write that for /a/b. The file that exists
 * shows which is meant. */
static int anchor_path(const char *path, const char *folder, char **out, struct err *err) {
    char *relative = xasprintf("%s/%s", folder, path), *absolute = xasprintf("/%s", path);
    struct stat near, far;
    bool is_near = stat(relative, &near) == 0, is_far = stat(absolute, &far) == 0;
    int rc = 0;
    if (is_near && is_far && (near.st_dev != far.st_dev || near.st_ino != far.st_ino))
        rc = err_set(err, ERR_USAGE, "it may mean %s or %s; write sqlite:/// before the whole path",
                     relative, absolute);
    else
        *out = xasprintf("sqlite:///%s", is_far ? absolute : relative);
    free(relative);
    free(absolute);
    return rc;
}

int catalog_uri_anchor(const char *text, const char *folder, char **out, struct err *err) {
    struct catalog_uri uri;
    if (catalog_uri_parse(&uri, text, err) < 0)
        return -1;
    int rc = 0;
    if (uri.kind == CATALOG_SQLITE && *uri.target != '/')
        rc = anchor_path(uri.target, folder, out, err);
    else
        *out = xstrdup(uri.kind == CATALOG_SQLITE ? uri.label : text);
    catalog_uri_free(&uri);
    return rc;
}

static bool names_its_secret(const struct catalog_uri *uri) {
    static const char *const keys[] = {"*-file", "*-env", "signing-name", NULL};
    for (size_t i = 0; i < uri->keys.count; i++)
        if (name_matches(uri->keys.items[i], keys))
            return true;
    return false;
}

bool catalog_uri_takes_usual_secret(const struct catalog_uri *uri) {
    return uri->kind == CATALOG_REST && !names_its_secret(uri);
}

int catalog_uris_check(const struct strings *texts, struct err *err) {
    struct strings servers = {0};
    bool is_taken = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < texts->count; i++) {
        struct catalog_uri uri;
        rc = catalog_uri_parse(&uri, texts->items[i], err);
        if (rc == 0 && uri.kind == CATALOG_REST && !strings_contain(&servers, uri.target))
            strings_add(&servers, uri.target);
        is_taken |= rc == 0 && catalog_uri_takes_usual_secret(&uri);
        catalog_uri_free(&uri);
    }
    const char *variable = aws_variable(TOKEN_VARIABLE) ? TOKEN_VARIABLE : CREDENTIAL_VARIABLE;
    if (rc == 0 && is_taken && servers.count > 1 && aws_variable(variable))
        rc = err_set(err, ERR_USAGE,
                     "%s does not say which of the REST catalogs it is for; unset it, and name "
                     "each one's secret with ?token-env=, ?token-file=, ?credential-env= or "
                     "?credential-file=",
                     variable);
    strings_free(&servers);
    return rc;
}
