/* table/registry.c: the formats that Tarn knows. */
#include "base/mem.h"
#include "table/format.h"

/* FORMAT(x) registers format_x. Where two formats mark one root the earlier owns it, so those that
 * are never reaped come first. */
#define ALL_FORMATS                                                                                \
    FORMAT(hudi)                                                                                   \
    FORMAT(paimon)                                                                                 \
    FORMAT(lance)                                                                                  \
    FORMAT(ducklake)                                                                               \
    FORMAT(delta)                                                                                  \
    FORMAT(iceberg)                                                                                \
    FORMAT(starrocks)

#define FORMAT(name) extern const struct format format_##name;
ALL_FORMATS
#undef FORMAT

#define FORMAT(name) &format_##name,
const struct format *const formats[] = {ALL_FORMATS};
const size_t format_count = COUNT_OF(formats);
