/* backend/local/local.h: a directory as a store. No symbolic link below it is ever followed. */
#pragma once

#include "backend/scheme.h"

enum { LOCAL_THREADS = 24, LOCAL_MOST_PARTS = 10000, LOCAL_MOST_DELETIONS = 1000 };

extern const struct scheme LOCAL_SCHEME;

/* Requests start in the order given; backend/retry/retry.h adds priorities. Borrows the clock. */
int local_store_open(struct store **out, const char *path, struct clock *clock, struct err *err);
