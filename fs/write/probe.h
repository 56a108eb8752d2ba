/* fs/write/probe.h: the proof that the store enforces put-if-absent. */
#pragma once

#include "fs/write/writer.h"

/* ERR_UNSUPPORTED if the store would overwrite an object by this route. The first call for a route
 * finds out, with an object that it writes and deletes under `_tarn/` of the key's table. */
int probe_condition(struct writer *writer, const char *key, enum write_route route,
                    struct err *err);
