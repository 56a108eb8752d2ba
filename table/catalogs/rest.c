/* table/catalogs/rest.c: the client of Iceberg's REST protocol. */
#include "base/mem.h"
#include "base/text.h"
#include "table/catalogs/bearer.h"

#include <stdlib.h>
#include <string.h>

#define URL_LETTERS                                                                                \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%/:@!$&'()*+,;="
enum { DEEPEST_NAMESPACE = 32, MOST_NAMESPACES = 100000 };

struct rest {
    struct catalog base;
    struct url server;
    char *warehouse, *given_prefix; /* each may be NULL */
    struct web web;
    struct bearer *bearer;

    struct lock lock; /* held while the rest is fetched; it never changes after that */
    char *top;        /* "/v1" and the prefix */
    char *separator;  /* between the parts of a namespace; not encoded */
};

static struct rest *rest_of(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct rest, base);
}

struct reading {
    struct rest *rest;
    struct web_call *call;
};

static int try_get(void *context, bool *silent, struct err *err) {
    struct rest *rest = ((struct reading *)context)->rest;
    struct web_call *call = ((struct reading *)context)->call;
    bool renewed;
    int rc = bearer_send(rest->bearer, &rest->web, call, &renewed, err);
    if (renewed)
        rc = bearer_send(rest->bearer, &rest->web, call, &renewed, err);
    *silent = call->status == 0;
    if (call->status == 401 && !rest->bearer && !rest->web.credentials)
        err_prefix(err, "it wants a secret, as in " TOKEN_VARIABLE " or " CREDENTIAL_VARIABLE);
    return rc;
}

static int get(struct rest *rest, const char *path, const char *query, struct web_call *call,
               struct err *err) {
    web_call_free(call);
    *call = (struct web_call){.server = &rest->server, .path = path, .query = query};
    return catalog_persist(&rest->base, try_get, &(struct reading){rest, call}, err);
}

static const char *setting(const json_t *config, const char *name, const char *given) {
    const char *forced = web_text(json_object_get(config, "overrides"), name);
    return forced ? forced : given ? given : web_text(json_object_get(config, "defaults"), name);
}

/* The catalog may move itself to another path, but not to another server, which would get its
 * secret. */
static void follow_uri(struct rest *rest, const char *address) {
    struct url moved;
    struct err ignored;
    if (!address || url_parse(&moved, address, &ignored) < 0)
        return;
    if (moved.tls == rest->server.tls && text_equal(moved.authority, rest->server.authority)) {
        char *path = rest->server.path;
        rest->server.path = moved.path;
        moved.path = path;
    }
    url_free(&moved);
}

static int adopt_config(struct rest *rest, json_t *config, struct err *err) {
    if (catalog_has_branches(json_object_get(config, "defaults")) ||
        catalog_has_branches(json_object_get(config, "overrides")))
        return err_set(err, ERR_UNSUPPORTED, "%s", CATALOG_BRANCHES);
    const char *prefix = setting(config, "prefix", rest->given_prefix);
    const char *separator = setting(config, "namespace-separator", NULL);
    char *decoded = xstrdup(separator && *separator ? separator : "%1F");
    if (!percent_decode(decoded)) {
        free(decoded);
        return err_set(err, ERR_IO, "its namespace-separator has a bad %% escape");
    }
    rest->separator = decoded;
    struct buf top = {0};
    buf_add_text(&top, prefix && *prefix && *prefix != '/' ? "/v1/" : "/v1");
    /* The prefix comes encoded, so only what cannot stand in a path is escaped. */
    for (const char *at = prefix ? prefix : ""; *at; at++)
        buf_printf(&top, strchr(URL_LETTERS, *at) ? "%c" : "%%%02X", (unsigned char)*at);
    while (text_ends_with(top.data, "/"))
        buf_truncate(&top, top.length - 1);
    rest->top = buf_take(&top);
    follow_uri(rest, web_text(json_object_get(config, "overrides"), "uri"));
    return 0;
}

static int configure(struct rest *rest, struct err *err) {
    struct web_call call = {0};
    struct buf query = {0};
    url_add_parameter(&query, "warehouse", rest->warehouse);
    lock_take(&rest->lock);
    int rc = 0;
    if (!rest->top && (rc = get(rest, "/v1/config", query.data, &call, err)) == 0)
        rc = adopt_config(rest, call.reply, err);
    lock_release(&rest->lock);
    if (call.status == 404)
        err_prefix(err, "no REST catalog or no such warehouse is there");
    web_call_free(&call);
    buf_free(&query);
    return rc;
}

static char *join_space(const struct rest *rest, const struct strings *space) {
    struct buf text = {0};
    for (size_t i = 0; i < space->count; i++)
        buf_printf(&text, "%s%s", i > 0 ? rest->separator : "", space->items[i]);
    return buf_take(&text);
}

/* A server would take "." and ".." for steps in the path. */
static void add_segment(struct buf *path, const char *text) {
    buf_add_char(path, '/');
    if (text[strspn(text, ".")])
        url_encode(path, text, false);
    else
        for (; *text; text++)
            buf_add_text(path, "%2E");
}

/* Of the namespace's tables, or with a name of one of them. */
static char *tables_path(const struct rest *rest, const struct strings *space, const char *name) {
    struct buf path = {0};
    char *joined = join_space(rest, space);
    buf_printf(&path, "%s/namespaces", rest->top);
    add_segment(&path, joined);
    buf_add_text(&path, "/tables");
    if (name)
        add_segment(&path, name);
    free(joined);
    return buf_take(&path);
}

/* One walk over all namespaces. */
struct walk {
    struct rest *rest;
    struct strings *spaces; /* those found so far; the first is the empty one at the top */
    size_t space_count;
    struct key_set seen;
    struct catalog_tables *tables;
    struct strings missing; /* the namespaces that were listed, and then not found */
};

static int take_space(struct walk *walk, const json_t *parts, struct paging *paging,
                      struct err *err) {
    struct strings space = {0};
    for (size_t i = 0; json_is_string(json_array_get(parts, i)); i++)
        strings_add(&space, json_string_value(json_array_get(parts, i)));
    char *joined = join_space(walk->rest, &space);
    int rc = 0;
    if (space.count == 0 || space.count < json_array_size(parts)) {
        rc = err_set(err, ERR_IO, "it lists a namespace that is not a list of names");
    } else if (space.count > DEEPEST_NAMESPACE || walk->space_count > MOST_NAMESPACES) {
        rc = err_set(err, ERR_IO, "its namespaces never end");
    } else if (paging_add(paging, joined) && key_set_add(&walk->seen, joined)) {
        *ARRAY_ADD(walk->spaces, walk->space_count) = space;
        space = (struct strings){0};
    }
    strings_free(&space);
    free(joined);
    return rc;
}

static int take_table(struct walk *walk, size_t space, const json_t *identifier,
                      struct paging *paging, struct err *err) {
    const char *name = web_text(identifier, "name");
    if (!name || !*name)
        return err_set(err, ERR_IO, "it lists a table that has no name");
    if (paging_add(paging, name))
        catalog_tables_add(walk->tables, &(struct catalog_table){.catalog = &walk->rest->base,
                                                                 .space = walk->spaces[space],
                                                                 .name = (char *)name});
    return 0;
}

/* Whether a failure only says that the namespace has gone, or that namespaces do not nest here. */
static bool means_empty(const struct walk *walk, int status, bool of_tables) {
    bool nests = walk->spaces[walk->space_count - 1].count > 1; /* the deepest come last */
    return status == 404 ||
           (!of_tables && !nests && (status == 400 || status == 406 || status == 501));
}

/* Lists the tables or the namespaces in one namespace. */
static int list_space(struct walk *walk, size_t space, bool of_tables, struct err *err) {
    struct rest *rest = walk->rest;
    char *path = of_tables ? tables_path(rest, &walk->spaces[space], NULL)
                           : xasprintf("%s/namespaces", rest->top);
    char *parent = of_tables || space == 0 ? NULL : join_space(rest, &walk->spaces[space]);
    struct paging paging = {0};
    struct web_call call = {0};
    struct buf query = {0};
    int rc;
    do {
        buf_truncate(&query, 0);
        url_add_parameter(&query, "pageToken", paging.token ? paging.token : "");
        url_add_parameter(&query, "parent", parent);
        rc = get(rest, path, query.data, &call, err);
        /* Servers that are written in Go send null for an empty list. */
        const json_t *items = json_object_get(call.reply, of_tables ? "identifiers" : "namespaces");
        if (rc == 0 && items && !json_is_array(items) && !json_is_null(items))
            rc = err_set(err, ERR_IO, "its listing is no list");
        for (size_t i = 0; rc == 0 && i < json_array_size(items); i++)
            rc = of_tables ? take_table(walk, space, json_array_get(items, i), &paging, err)
                           : take_space(walk, json_array_get(items, i), &paging, err);
        const json_t *token = json_object_get(call.reply, "next-page-token");
        if (rc == 0 && token && !json_is_string(token) && !json_is_null(token))
            rc = err_set(err, ERR_IO, "its next-page-token is no text");
        if (rc == 0)
            rc = paging_turn(&paging, json_string_value(token), err);
    } while (rc == 0 && paging.token);
    if (rc < 0 && space > 0 && !paging.token && means_empty(walk, call.status, of_tables)) {
        rc = 0;
        if (of_tables)
            strings_adopt(&walk->missing, join_space(rest, &walk->spaces[space]));
    }
    buf_free(&query);
    web_call_free(&call);
    paging_free(&paging);
    free(parent);
    free(path);
    return rc;
}

static int walk_all(struct walk *walk, struct err *err) {
    *ARRAY_ADD(walk->spaces, walk->space_count) = (struct strings){0};
    for (size_t i = 0; i < walk->space_count; i++)
        if (list_space(walk, i, false, err) < 0 || (i > 0 && list_space(walk, i, true, err) < 0))
            return -1;
    return 0;
}

static void walk_free(struct walk *walk) {
    for (size_t i = 0; i < walk->space_count; i++)
        strings_free(&walk->spaces[i]);
    free(walk->spaces);
    key_set_free(&walk->seen);
    strings_free(&walk->missing);
}

/* A namespace that is not found has been dropped only if a second walk does not list it. Otherwise
 * the server hides its tables, or a proxy has mangled its name. */
static int list(struct catalog *catalog, struct catalog_tables *out, struct err *err) {
    struct walk first = {.rest = rest_of(catalog), .tables = out}, second = first;
    int rc = configure(first.rest, err) < 0 ? -1 : walk_all(&first, err);
    if (rc == 0 && first.missing.count > 0) {
        catalog_tables_free(out);
        rc = walk_all(&second, err);
    }
    if (rc == 0 && second.missing.count > 0)
        rc = err_set(err, ERR_IO, "it lists the namespace %s, but answers HTTP 404 for its tables",
                     second.missing.items[0]);
    walk_free(&first);
    walk_free(&second);
    return rc;
}

static void take_state(const json_t *reply, struct catalog_state *out) {
    json_t *metadata = json_object_get(reply, "metadata");
    out->metadata_location = xstrdup(web_text(reply, "metadata-location"));
    out->metadata = json_is_object(metadata) ? json_incref(metadata) : NULL;
}

static int load(const struct catalog_table *table, struct catalog_state *out, struct err *err) {
    struct rest *rest = rest_of(table->catalog);
    if (configure(rest, err) < 0)
        return -1;
    char *path = tables_path(rest, &table->space, table->name);
    struct web_call call = {0};
    int rc = get(rest, path, NULL, &call, err);
    if (rc == 0)
        take_state(call.reply, out);
    else if (call.status == 404)
        err->code = ERR_NOT_FOUND;
    web_call_free(&call);
    free(path);
    return rc;
}

static enum commit_outcome judge_failure(int status, bool renewed, struct err *err) {
    if (status == 404)
        err->code = ERR_NOT_FOUND;
    if (status == 409)
        err->code = ERR_STALE;
    if (renewed || status == 409 || status == 429)
        return COMMIT_LOST;
    return status / 100 == 4 && status != 408 ? COMMIT_REFUSED : COMMIT_UNKNOWN;
}

static enum commit_outcome commit(const struct catalog_table *table,
                                  const struct catalog_commit *change, struct catalog_state *out,
                                  struct err *err) {
    struct rest *rest = rest_of(table->catalog);
    if (configure(rest, err) < 0)
        return COMMIT_REFUSED;
    json_t *space = json_array();
    for (size_t i = 0; i < table->space.count; i++)
        json_array_append_new(space, json_string(table->space.items[i]));
    json_t *request =
        json_pack("{s:{s:o, s:s}, s:O, s:O}", "identifier", "namespace", space, "name", table->name,
                  "requirements", change->requirements, "updates", change->updates);
    char *body = json_dumps(request, JSON_COMPACT);
    char *path = tables_path(rest, &table->space, table->name);
    struct web_call call = {.server = &rest->server,
                            .path = path,
                            .body = body,
                            .content_type = "application/json",
                            .once = true};
    bool renewed;
    enum commit_outcome outcome = COMMIT_WON;
    if (bearer_send(rest->bearer, &rest->web, &call, &renewed, err) < 0) {
        outcome = judge_failure(call.status, renewed, err);
    } else {
        take_state(call.reply, out);
        if (!out->metadata_location || !out->metadata) {
            err_set(err, ERR_IO, "its reply does not show the new metadata");
            outcome = COMMIT_UNKNOWN;
        }
    }
    web_call_free(&call);
    free(path);
    free(body);
    json_decref(request);
    return outcome;
}

static void close_catalog(struct catalog *catalog) {
    struct rest *rest = rest_of(catalog);
    bearer_close(rest->bearer);
    web_close(&rest->web);
    url_free(&rest->server);
    lock_destroy(&rest->lock);
    free(rest->warehouse);
    free(rest->given_prefix);
    free(rest->top);
    free(rest->separator);
    free(rest);
}

static const struct catalog_client client = {
    .list = list, .load = load, .commit = commit, .close = close_catalog, .takes_updates = true};

int rest_open(struct catalog **out, const struct catalog_setup *setup, struct err *err) {
    const struct catalog_uri *uri = setup->uri;
    struct rest *rest = xcalloc(1, sizeof *rest);
    *out = &rest->base;
    rest->base.client = &client;
    rest->warehouse = xstrdup(catalog_uri_get(uri, "warehouse"));
    rest->given_prefix = xstrdup(catalog_uri_get(uri, "prefix"));
    lock_init(&rest->lock, LOCK_CATALOG_SESSION);
    struct aws_config config;
    if (url_parse(&rest->server, uri->target, err) < 0 ||
        bearer_open(&rest->bearer, uri, err) < 0 || aws_config_read(&config, setup->aws, err) < 0)
        return -1;
    int rc = web_open(&rest->web, setup, &config, catalog_uri_get(uri, "signing-name"),
                      catalog_uri_get(uri, "signing-region"), err);
    aws_config_free(&config);
    return rc;
}
