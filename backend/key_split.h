/* backend/key_split.h: guesses where a listing will be some pages from now. Pure. A bad guess costs
 * a request, never a key. */
#pragma once

#include "backend/store.h"

/* Adds up to `count` ascending strings to `out`, about `pages_apart` pages from each other. All
 * come after the page's last key and before `end` (NULL: no bound), share that key's first `fixed`
 * bytes, and are UTF-8 if it is. */
void key_split(const struct listing *page, size_t fixed, const char *end, double pages_apart,
               size_t count, struct strings *out);
