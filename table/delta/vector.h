/* table/delta/vector.h: the identity and the file of a deletion vector. Pure. */
#pragma once

#include "table/delta/action.h"

/* Appends the protocol's unique id, which is empty where there is no vector. */
void delta_vector_id(const struct delta_vector *vector, struct buf *out);

/* Replaces the content of `out` with the path of the vector's file, or with nothing if it has none.
 * *encoded says whether the path has %XX escapes. */
int delta_vector_path(const struct delta_vector *vector, struct buf *out, bool *encoded,
                      struct err *err);
