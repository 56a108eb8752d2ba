/* gc/delete/hold.h: an object that stops every vacuum and reaper in one table for a time. */
#pragma once

#include "gc/delete/deleter.h"

/* Each hold is an object of its own, so a short one never replaces a longer one. */
int hold_place(const struct deleter *deleter, const char *table, int64_t duration_ms,
               struct err *err);
/* A hold without an end, which says what an expiry may have lost. The caller frees *key. */
int hold_place_for_loss(const struct deleter *deleter, const char *table, const char *loss,
                        char **key, struct err *err);
/* Asks the store when the table's last hold ends: GC_UNSET if none is in force. */
int hold_find(const struct deleter *deleter, const char *table, int64_t *until_ms, struct err *err);
