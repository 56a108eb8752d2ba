/* table/catalogs/bearer.h: the token that a REST catalog is shown: a given one, or one that is got
 * with OAuth2 client credentials and renewed. Any thread may call it. */
#pragma once

#include "table/catalogs/web.h"

struct bearer;

/* *out is NULL if the catalog has no secret. It is to be closed after a failure too. */
int bearer_open(struct bearer **out, const struct catalog_uri *uri, struct err *err);
/* NULL is fine. */
void bearer_close(struct bearer *bearer);

/* Sends the call once with a current token; with none if `bearer` is NULL. *renewed says that the
 * server turned the token down, and that there is another now. */
int bearer_send(struct bearer *bearer, struct web *web, struct web_call *call, bool *renewed,
                struct err *err);
