/* backend/s3/s3.h: a bucket as a store. It starts each request at once and makes one attempt at it;
 * backend/retry/retry.h adds the rest. It goes on by itself only after a region redirect, a skewed
 * clock, or a refusal that another form of the request avoids. */
#ifndef TARN_BACKEND_S3_S3_H
#define TARN_BACKEND_S3_S3_H

#include "backend/source.h"

/* Finds the endpoint and the keys, which can block, and sends nothing to the bucket. Borrows the
 * clock. */
int s3_store_open(struct store **out, const char *bucket, const struct source_options *options,
                  struct clock *clock, struct err *err);
/* The endpoint's URL, for messages. The caller frees it. */
char *s3_store_endpoint(struct store *store);

#endif
