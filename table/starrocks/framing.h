/* table/starrocks/framing.h: finds the protobuf messages in a metadata or log file, and checks
 * their lengths and checksums. All pure. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Borrowed bytes. */
struct lake_bytes {
    const uint8_t *data;
    size_t length;
};

/* The one message of a file, bare or behind a header. `combined` says that the header marks it as
 * the logs of several tablets. */
int lake_frame_single(struct lake_bytes file, struct lake_bytes *message, bool *combined,
                      struct err *err);

/* A bundle's footer, and what comes before it. */
int lake_frame_bundle(struct lake_bytes file, struct lake_bytes *footer, struct lake_bytes *pages,
                      struct err *err);

uint32_t lake_checksum(struct lake_bytes bytes);
