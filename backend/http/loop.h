/* backend/http/loop.h: one thread that runs exchanges over connections of its own. It is libcurl's
 * multi interface on epoll, so an event costs the same however many are open. Any thread may call
 * it. */
#pragma once

#include "backend/http/transfer.h"

struct loop;

/* Borrows the settings. */
int loop_open(struct loop **out, struct transfer_settings *settings, struct err *err);
void loop_start(struct loop *loop, struct http_exchange *exchange);
/* How many exchanges have started and not ended. */
unsigned loop_load(const struct loop *loop);
/* Ends those of its exchanges that are marked `cancelled`. */
void loop_end_cancelled(struct loop *loop);
/* Ends all exchanges, present and future. */
void loop_cancel_all(struct loop *loop);
/* Every exchange must have had its done(). */
void loop_stop(struct loop *loop);
/* It must have stopped, and every call on it must have returned. */
void loop_free(struct loop *loop);
