/* table/catalogs/glue.c: the client of the AWS Glue Data Catalog. */
#include "base/mem.h"
#include "base/text.h"
#include "table/catalogs/web.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct glue {
    struct catalog base;
    struct url server;
    char *id; /* of the catalog, or NULL for the account's own */
    struct web web;
};

static struct glue *glue_of(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct glue, base);
}

struct action {
    struct glue *glue;
    const char *name;
    json_t *request;
    struct web_call call;
};

static void action_free(struct action *action) {
    json_decref(action->request);
    web_call_free(&action->call);
}

/* The type may have a namespace before it. */
static bool failed_with(const struct action *action, const char *type) {
    const char *given = web_text(action->call.reply, "__type");
    return given && text_ends_with(given, type);
}

static int send_action(void *context, bool *silent, struct err *err) {
    struct action *action = context;
    struct glue *glue = action->glue;
    if (glue->id)
        json_object_set_new(action->request, "CatalogId", json_string(glue->id));
    char *body = json_dumps(action->request, JSON_COMPACT);
    char *target = xasprintf("X-Amz-Target: AWSGlue.%s", action->name);
    struct web_call *call = &action->call;
    call->server = &glue->server;
    call->path = "/";
    call->body = body;
    call->content_type = "application/x-amz-json-1.1";
    call->header = target;
    int rc = web_send(&glue->web, call, err);
    *silent = call->status == 0;
    if (rc < 0 && failed_with(action, "EntityNotFoundException"))
        err->code = ERR_NOT_FOUND;
    else if (rc < 0 && failed_with(action, "ThrottlingException"))
        err->code = ERR_THROTTLED;
    else if (rc < 0 && (failed_with(action, "OperationTimeoutException") ||
                        failed_with(action, "InternalServiceException")))
        err->code = ERR_TRANSIENT;
    free(target);
    free(body);
    return rc;
}

static int ask(struct action *action, struct err *err) {
    return catalog_persist(&action->glue->base, send_action, action, err);
}

/* NULL for a table of another kind. */
static const char *pointer_of(const json_t *definition) {
    const json_t *parameters = json_object_get(definition, "Parameters");
    const char *type = web_text(parameters, "table_type");
    return type && strcasecmp(type, "ICEBERG") == 0 ? web_text(parameters, "metadata_location")
                                                    : NULL;
}

/* Adds the name of each database, or with `database` each of its Iceberg tables. */
static int list_pages(struct glue *glue, const char *database, struct strings *databases,
                      struct catalog_tables *tables, struct err *err) {
    struct action action = {.glue = glue,
                            .name = database ? "GetTables" : "GetDatabases",
                            .request = json_pack("{s:s*}", "DatabaseName", database)};
    struct paging paging = {0};
    int rc;
    do {
        if (paging.token)
            json_object_set_new(action.request, "NextToken", json_string(paging.token));
        rc = ask(&action, err);
        const json_t *items =
            json_object_get(action.call.reply, database ? "TableList" : "DatabaseList");
        if (rc == 0 && !json_is_array(items))
            rc = err_set(err, ERR_IO, "its reply to %s has no list", action.name);
        for (size_t i = 0; rc == 0 && i < json_array_size(items); i++) {
            const json_t *item = json_array_get(items, i);
            const char *name = web_text(item, "Name");
            if (!name || !paging_add(&paging, name))
                continue;
            if (!database)
                strings_add(databases, name);
            else if (pointer_of(item))
                catalog_tables_add(
                    tables, &(struct catalog_table){.catalog = &glue->base,
                                                    .space = {(char *[]){(char *)database}, 1},
                                                    .name = (char *)name,
                                                    .metadata_location = (char *)pointer_of(item)});
        }
        if (rc == 0)
            rc = paging_turn(&paging, web_text(action.call.reply, "NextToken"), err);
    } while (rc == 0 && paging.token);
    paging_free(&paging);
    action_free(&action);
    return rc < 0 && database && err->code == ERR_NOT_FOUND ? 0 : rc;
}

static int list(struct catalog *catalog, struct catalog_tables *out, struct err *err) {
    struct strings databases = {0};
    int rc = list_pages(glue_of(catalog), NULL, &databases, out, err);
    for (size_t i = 0; rc == 0 && i < databases.count; i++)
        rc = list_pages(glue_of(catalog), databases.items[i], NULL, out, err);
    strings_free(&databases);
    return rc;
}

static int load(const struct catalog_table *table, struct catalog_state *out, struct err *err) {
    struct action action = {.glue = glue_of(table->catalog),
                            .name = "GetTable",
                            .request = json_pack("{s:s, s:s}", "DatabaseName",
                                                 table->space.items[0], "Name", table->name)};
    int rc = ask(&action, err);
    json_t *definition = json_object_get(action.call.reply, "Table");
    if (rc == 0 && !pointer_of(definition))
        rc = err_set(err, ERR_NOT_FOUND, "it is no Iceberg table");
    if (rc == 0) {
        out->metadata_location = xstrdup(pointer_of(definition));
        out->definition = json_incref(definition);
    }
    action_free(&action);
    return rc;
}

/* An update replaces the whole definition, so it carries every member that can be written. */
static json_t *next_definition(const struct catalog_commit *change) {
    static const char *const members[] = {
        "Name",      "Description",       "Owner",         "LastAccessTime",   "LastAnalyzedTime",
        "Retention", "StorageDescriptor", "PartitionKeys", "ViewOriginalText", "ViewExpandedText",
        "TableType", "Parameters",        "TargetTable"};
    json_t *input = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const json_t *value = json_object_get(change->base->definition, members[i]);
        if (value && !json_is_null(value))
            json_object_set_new(input, members[i], json_deep_copy(value));
    }
    json_t *parameters = json_object_get(input, "Parameters");
    json_object_set_new(parameters, "metadata_location", json_string(change->metadata_location));
    json_object_set_new(parameters, "previous_metadata_location",
                        json_string(change->base->metadata_location));
    return input;
}

static enum commit_outcome judge_failure(const struct action *action, struct err *err) {
    if (failed_with(action, "ConcurrentModificationException")) {
        err->code = ERR_STALE;
        return COMMIT_LOST;
    }
    if (err->code == ERR_THROTTLED)
        return COMMIT_LOST;
    return action->call.status / 100 == 4 && err->code != ERR_TRANSIENT ? COMMIT_REFUSED
                                                                        : COMMIT_UNKNOWN;
}

static enum commit_outcome commit(const struct catalog_table *table,
                                  const struct catalog_commit *change, struct catalog_state *out,
                                  struct err *err) {
    (void)out;
    const char *version = web_text(change->base->definition, "VersionId");
    if (!version) {
        err_set(err, ERR_UNSUPPORTED, "it gave no VersionId, so a commit could overwrite another");
        return COMMIT_REFUSED;
    }
    struct action action = {.glue = glue_of(table->catalog),
                            .name = "UpdateTable",
                            .request = json_pack("{s:s, s:o, s:s, s:b}", "DatabaseName",
                                                 table->space.items[0], "TableInput",
                                                 next_definition(change), "VersionId", version,
                                                 "SkipArchive", true),
                            .call.once = true};
    bool silent;
    bool won = send_action(&action, &silent, err) == 0 || action.call.status == 200;
    enum commit_outcome outcome = won ? COMMIT_WON : judge_failure(&action, err);
    action_free(&action);
    return outcome;
}

static void close_catalog(struct catalog *catalog) {
    struct glue *glue = glue_of(catalog);
    web_close(&glue->web);
    url_free(&glue->server);
    free(glue->id);
    free(glue);
}

static const struct catalog_client client = {
    .list = list, .load = load, .commit = commit, .close = close_catalog};

static int find_server(struct glue *glue, const char *named, const struct aws_config *config,
                       struct err *err) {
    if (named)
        return url_parse(&glue->server, named, err) < 0 ? err_prefix(err, "endpoint") : 0;
    if (aws_custom_endpoint(config, AWS_GLUE, &glue->server, err) < 0)
        return -1;
    if (glue->server.host)
        return 0;
    char *host = aws_default_host(AWS_GLUE, glue->web.region);
    char *address = xasprintf("https://%s", host);
    int rc = url_parse(&glue->server, address, err);
    free(address);
    free(host);
    return rc;
}

int glue_open(struct catalog **out, const struct catalog_setup *setup, struct err *err) {
    const struct catalog_uri *uri = setup->uri;
    struct glue *glue = xcalloc(1, sizeof *glue);
    *out = &glue->base;
    glue->base.client = &client;
    glue->id = xstrdup(catalog_uri_get(uri, "catalog-id"));
    struct aws_config config;
    if (aws_config_read(&config, setup->aws, err) < 0)
        return -1;
    int rc = web_open(&glue->web, setup, &config, "glue", catalog_uri_get(uri, "region"), err);
    if (rc == 0)
        rc = find_server(glue, catalog_uri_get(uri, "endpoint"), &config, err);
    aws_config_free(&config);
    return rc;
}
