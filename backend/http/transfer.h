/* backend/http/transfer.h: one exchange on a libcurl handle. For its loop's thread only. */
#pragma once

#include "backend/http/http.h"

#include <curl/curl.h>

struct transfer_settings {
    struct clock *clock;
    char *ca_bundle;
    _Atomic uint64_t requests, bytes_down, bytes_up;
};

/* It is used again and again, because a new handle costs more than a small request. */
struct transfer {
    CURL *easy;
    struct transfer_settings *settings;
    struct http_exchange *exchange;
    struct curl_slist *headers;
    uint64_t body_sent;
    unsigned sendings;
    bool stopped;     /* by the sink */
    bool moved;       /* a byte went either way; the loop clears it */
    int64_t moved_us; /* when the loop last saw that */
    char detail[CURL_ERROR_SIZE];
    struct transfer *prev, *next;
};

struct transfer *transfer_new(struct transfer_settings *settings);
void transfer_begin(struct transfer *transfer, struct http_exchange *exchange);
/* Sets the exchange's `err`, unless it has one, and lets go of the exchange. */
void transfer_end(struct transfer *transfer, CURLcode result);
void transfer_free(struct transfer *transfer);
