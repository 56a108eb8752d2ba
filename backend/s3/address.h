/* backend/s3/address.h: where a bucket's requests go. */
#pragma once

#include "backend/aws/config.h"

struct s3_address {
    char *bucket;
    struct url endpoint; /* zeroed for AWS, whose host depends on the region */
    bool virtual_host, loopback;
};

/* On failure there is nothing to free. */
int s3_address_init(struct s3_address *out, const char *bucket, const struct aws_config *config,
                    struct err *err);
void s3_address_free(struct s3_address *address);

/* The URL of a key, or of the bucket for NULL, as parts of one text. */
struct s3_target {
    struct buf url;
    size_t host_at, path_at;
};

/* Replaces what `out` holds. */
void s3_target_set(struct s3_target *out, const struct s3_address *address, const char *region,
                   const char *key);
