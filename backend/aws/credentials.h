/* backend/aws/credentials.h: keys that stay fresh. A thread of its own renews them before they
 * expire, so no call but the first waits. Any thread may call it. */
#pragma once

#include "backend/aws/config.h"
#include "backend/aws/keys.h"
#include "backend/http/http.h"

struct credentials;

/* Blocks until the first keys are there. Copies the config's options; borrows `http` and the clock.
 */
int credentials_open(struct credentials **out, const struct aws_config *config, struct http *http,
                     struct clock *clock, struct err *err);
/* The newest keys, until they are released. Expired ones too: the store is the judge of that. */
const struct aws_keys *credentials_hold(struct credentials *credentials);
/* NULL is fine. */
void credentials_release(const struct aws_keys *keys);
/* The store refused these keys: look for new ones soon. */
void credentials_refused(struct credentials *credentials, const struct aws_keys *keys);
/* NULL is fine. */
void credentials_close(struct credentials *credentials);
