/* table/format.c: the formats that Tarn knows. */
#include "table/format.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/gc.h"

#include <string.h>

extern const struct format format_hudi;
extern const struct format format_paimon;
extern const struct format format_lance;
extern const struct format format_ducklake;
extern const struct format format_delta;
extern const struct format format_iceberg;
extern const struct format format_starrocks;

/* A format that is never reaped comes first, so that a root which two formats mark is left alone.
 */
const struct format *const formats[] = {
    &format_hudi,  &format_paimon,  &format_lance,     &format_ducklake,
    &format_delta, &format_iceberg, &format_starrocks,
};
const size_t format_count = COUNT_OF(formats);

const struct format *format_named(const char *name) {
    for (size_t i = 0; i < format_count; i++)
        if (text_equal(formats[i]->name, name))
            return formats[i];
    return NULL;
}

bool gc_format_exists(const char *name) {
    const struct format *format = format_named(name);
    return format && format->read;
}

static bool begins_marker(const struct format *format, const char *entry) {
    for (const char *const *marker = format->markers; *marker; marker++)
        if (text_starts_with(entry, *marker) ||
            (text_ends_with(entry, "/") && text_starts_with(*marker, entry)))
            return true;
    return false;
}

bool gc_looks_like_table(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t f = 0; f < format_count; f++)
            if (begins_marker(formats[f], names[i]))
                return true;
    return false;
}
