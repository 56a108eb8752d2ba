/* tests/support/fault_store.h: a layer that counts requests, and fails, delays or holds chosen
 * ones. Any thread may call it. Nothing above it retries, unless the test adds that layer. */
#pragma once

#include "backend/store.h"

#define FAULT_OP(op) (1U << (op))

/* A request gets the first fault that matches it. Its effects come in the order listed. */
struct fault {
    /* Which requests. */
    unsigned ops;        /* FAULT_OP(STORE_GET) | ...; 0: all */
    const char *key_has; /* part of the key, or of any key of a DELETE; NULL: all. Borrowed. */
    unsigned skip;       /* let this many through first */
    unsigned times;      /* then hit this many; 0: all */

    /* What happens to them. */
    bool hold;        /* wait for fault_store_release(), or a cancel */
    int64_t delay_ms; /* real time */
    int64_t pace_ms;  /* a GET waits this long after each 128 KiB but its last */
    /* Runs on a thread of its own, and may block on any store. */
    void (*before)(void *context, const struct store_request *request);
    void *context;
    enum err_code error; /* fail without reaching the store, unless one of these is set: */
    bool lose_reply;     /* the store does the work first */
    uint64_t cut_after;  /* a GET delivers this many bytes first */
    bool per_key;        /* a DELETE succeeds, but the keys that match stay and get the error */
};

/* Takes `inner`, and closes it with itself. `source.store = fault_store_wrap(source.store)`. */
struct store *fault_store_wrap(struct store *inner);
/* The wrapped store, for requests that should be neither counted nor hit. */
struct store *fault_store_inner(struct store *store);

void fault_store_add(struct store *store, struct fault fault);
/* Removes all faults, and releases what is held. */
void fault_store_clear(struct store *store);

/* Lets the requests that are held now go on. */
void fault_store_release(struct store *store);
/* Waits until at least `count` requests are held. False after 20 seconds. */
bool fault_store_wait_held(struct store *store, unsigned count);
/* Waits until every request has had its done(). False after 20 seconds. */
bool fault_store_wait_idle(struct store *store);

/* Requests submitted since the last reset, of these FAULT_OP()s (0: all). */
uint64_t fault_store_count(struct store *store, unsigned ops);
/* Bytes delivered by GETs since the last reset. */
uint64_t fault_store_bytes_down(struct store *store);
void fault_store_reset_counts(struct store *store);
