/* tests/support/memory_parquet.h: bytes in memory as the input of a Parquet reader. */
#ifndef TARN_TESTS_SUPPORT_MEMORY_PARQUET_H
#define TARN_TESTS_SUPPORT_MEMORY_PARQUET_H

#include "base/codec/parquet.h"

/* Borrows the bytes. Under ASan, a range outside them ends the process. */
struct parquet_input memory_parquet(const void *bytes, size_t size);

#endif
