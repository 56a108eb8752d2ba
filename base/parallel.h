/* base/parallel.h: a loop whose turns run side by side. It has threads of its own, beside the
 * caller's, so a turn may start another loop. `name` shows in a profile. */
#pragma once

#include "base/err.h"

#include <stddef.h>

typedef int (*turn_fn)(void *context, size_t index, struct err *err);

/* Runs each index below `count`, up to `width` at a time, and waits for all. */
void parallel_each(const char *name, unsigned width, size_t count,
                   void (*run)(void *context, size_t index), void *context);
/* The same, but the first failure is the result, and no turn is started after it. */
int parallel_try(const char *name, unsigned width, size_t count, turn_fn run, void *context,
                 struct err *err);
