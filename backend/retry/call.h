/* backend/retry/call.h: what the files of the retry layer share. A call is a request from above,
 * and an attempt a request that is sent below for it. All is under the layer's lock, which is never
 * held during a callback. */
#pragma once

#include "backend/retry/pacing.h"
#include "backend/retry/retry.h"
#include "base/lock.h"

#include <stdatomic.h>

/* QUEUED -> SENT -> DECIDED, or SENT -> RESTING -> QUEUED. A cancel leads to DECIDED from any. */
enum call_phase { CALL_QUEUED, CALL_SENT, CALL_RESTING, CALL_DECIDED };

struct call {
    struct retry *retry;
    struct store_request *request;
    enum call_phase phase;
    enum store_priority priority;
    unsigned *slot; /* the count that it is in, if it has one */
    struct attempt *attempts;
    bool cancelled;
    unsigned failures, stalls; /* since the last progress */
    int64_t timeout_ms;
    int64_t queued_us;
    int64_t progress_us; /* the time-out runs from here; 0 until it is first sent */
    int64_t heard_us;    /* when the last attempt began, or bytes were last seen to come */
    int64_t due_us;      /* when the rest is over */

    /* A GET. Every attempt that has not lost is at `delivered`, on the version `pinned`. */
    uint64_t delivered, delivered_at_tick;
    struct object pinned;
    atomic_bool in_sink;

    /* A write that was refused, while a HEAD finds out whether it lost to itself. */
    struct err *refusal;

    struct call *prev, *next; /* in its queue, or else in `active` */
};

struct retry {
    struct store base, *inner;
    struct retry_options options;
    struct clock *clock;
    pthread_t thread;
    atomic_size_t calls; /* whose done() has not returned */
    struct latency first_byte;

    struct lock lock; /* for all below, and each request's `state` */
    pthread_cond_t changed;
    bool idle, closing;
    struct call *queues[3], *active;
    struct slots slots;
    struct hedging hedging;
    unsigned short random[3];
    int64_t succeeded_us, failed_us; /* the last attempt of any call that did */
    int64_t wind_down_us, grace_us;  /* 0 until then */
    uint64_t retries, throttled, hedged, failures;
};

int64_t retry_now_us(const struct retry *retry);

/* retry.c */

/* Sends what is queued, while there are slots. */
void retry_dispatch(struct retry *retry);
void call_release_slot(struct call *call);
/* Takes a call that is decided and has no attempts off the layer. */
void call_detach(struct call *call);
/* Without the lock: calls done() and frees the call. */
void call_report(struct call *call);

/* attempt.c */

void call_send(struct call *call);
/* The sink does not read the clock; the time of its bytes is noted here. */
void call_note_progress(struct call *call, int64_t now_us);
/* Sends a second copy if the call has been silent for too long. */
void call_consider_hedge(struct call *call, int64_t now_us);
void call_cancel_attempts(struct call *call);
