#include "table/format.h"

#include "base/text.h"

#include <stdlib.h>

const struct format *format_named(const char *name) {
    for (size_t i = 0; i < format_count; i++)
        if (text_equal(formats[i]->name, name))
            return formats[i];
    return NULL;
}

struct format_table format_table_new(void) {
    return (struct format_table){
        .version = FORMAT_UNSET, .first_version = FORMAT_UNSET, .horizon_ms = FORMAT_UNSET};
}

void format_table_free(const struct format *format, struct format_table *table) {
    if (table->detail && format->free_detail)
        format->free_detail(table->detail);
    if (format && format->expirer)
        expiry_offer_free(format->expirer, &table->expiry);
    free(table->refused);
    free(table->refused_to_delete);
    free(table->held);
    free(table->identity);
    strings_free(&table->notes);
    free(table->gaps);
    free(table->sinks_ms);
    catalog_tables_free(&table->entries);
    buf_free(&table->state);
    free(table->tip);
}

int format_check_name(const char *name, struct err *err) {
    const struct format *format = format_named(name);
    if (format && format->read)
        return 0;
    return err_set(err, ERR_USAGE, "'%s' is not a format that Tarn reaps; write one like delta=7d",
                   name);
}

bool marker_is_hidden(const char *marker) {
    return *marker == '_' || *marker == '.';
}

bool entry_marks_table(const char *entry) {
    for (size_t i = 0; i < format_count; i++)
        for (const char *const *marker = formats[i]->markers; *marker; marker++)
            if (text_starts_with(entry, *marker) ||
                (text_ends_with(entry, "/") && text_starts_with(*marker, entry)))
                return true;
    return false;
}
