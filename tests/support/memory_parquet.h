/* tests/support/memory_parquet.h: bytes in memory as the input of a Parquet reader. */
#pragma once

#include "base/codec/parquet.h"

/* Borrows the bytes. Under ASan, a range outside them ends the process. */
struct parquet_input memory_parquet(const void *bytes, size_t size);
