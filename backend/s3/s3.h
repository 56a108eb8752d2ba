/* backend/s3/s3.h: a bucket as a store. It starts each request at once and makes one attempt at it;
 * backend/retry/retry.h adds the rest. It goes on by itself only after a region redirect, a skewed
 * clock, or a refusal that another form of the request avoids. */
#pragma once

#include "backend/scheme.h"

extern const struct scheme S3_SCHEME;
extern const struct store_caps S3_CAPS;
