/* table/catalogs/web.h: requests with JSON replies, for the catalogs that speak HTTP. Any thread
 * may call it. */
#pragma once

#include "backend/aws/credentials.h"
#include "table/catalogs/client.h"

/* Zeroed at first. */
struct web {
    struct http *http;
    struct clock *clock;
    int64_t patience_ms;
    struct credentials *credentials; /* if requests are signed, for ... */
    char *service, *region;          /* ... these */
};

/* With a `service`, requests are signed. `region` may be NULL. */
int web_open(struct web *web, const struct catalog_setup *setup, const struct aws_config *config,
             const char *service, const char *region, struct err *err);
/* Also after a failure. */
void web_close(struct web *web);

/* The caller fills the first part, and frees it with web_call_free(). It can be sent again. */
struct web_call {
    const struct url *server;
    const char *path;                  /* encoded; it follows the server's own */
    const char *query;                 /* encoded and sorted by name, or NULL */
    const char *body;                  /* makes it a POST */
    const char *content_type, *header; /* `header` is optional */
    const char *token;                 /* optional: a bearer token */
    const char *secret;                /* optional: another text that no message may repeat */
    bool once;         /* it changes something, so it is not even sent again by the HTTP client */
    bool never_signed; /* it goes to another server than the catalog */

    int status;    /* 0 if no whole reply came */
    json_t *reply; /* NULL unless it is a JSON object */
};

/* Sends it once, and fails unless the reply is a 2xx with a JSON object. */
int web_send(struct web *web, struct web_call *call, struct err *err);
void web_call_free(struct web_call *call);

/* The member if it is a string, else NULL. */
const char *web_text(const json_t *object, const char *name);
