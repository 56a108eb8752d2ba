#include "table/iceberg/offer.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

char *offer_settings(const struct document *document) {
    const char *age = document_property(document, PROPERTY_SNAPSHOT_AGE);
    return xasprintf("%s\n%s\n%s", document->uuid ? document->uuid : "",
                     document->location ? document->location : "", age ? age : "");
}

static char *find_obstacle(const struct table *table, const struct document *head,
                           const struct expiry *expiry) {
    const struct metadata_file *file = &table->metadata[0];
    const char *codec = document_property(head, PROPERTY_CODEC);
    if (iceberg_is_export(file->number))
        return xstrdup("it is an export, and its real commits are made elsewhere");
    if (document_property(head, PROPERTY_UNIFORM) || document_property(head, PROPERTY_XTABLE))
        return xstrdup("its metadata mirrors a table of another format");
    if (!table->located && file->naming != NAMING_PATH)
        return xstrdup("only its catalog can commit to it; name that with --catalog");
    if (!table->located && text_ends_with(file->object->key, ".gz"))
        return xstrdup("its writers do not commit by the name that Tarn would");
    if (codec && strcasecmp(codec, "none") != 0 && strcasecmp(codec, "gzip") != 0)
        return xasprintf(PROPERTY_CODEC " is %s, which Tarn does not write", codec);
    return expiry_doubt(head, expiry);
}

static char *folder_address(const struct table *table, const struct document *head) {
    const char *locator = table->scan->locator;
    if (locator)
        return xstrndup(locator, key_name_offset(locator));
    const char *location = head->location ? head->location : "";
    size_t length = strlen(location);
    while (length > 0 && location[length - 1] == '/')
        length--;
    return xasprintf("%.*s/" ICEBERG_FOLDER, (int)length, location);
}

void offer_make(struct table *table, const struct document *head, const struct expiry *expiry) {
    const struct metadata_file *file = &table->metadata[0];
    struct basis *basis = xcalloc(1, sizeof *basis);
    *basis = (struct basis){
        .obstacle = find_obstacle(table, head, expiry),
        .naming = file->naming,
        .located = table->located,
        .folder_key = xstrndup(file->object->key, key_folder_length(file->object->key)),
        .folder_address = folder_address(table, head),
        .settings = offer_settings(head),
        .lacks_log = head->log_count == 0 && !table->located,
    };
    table->out->expiry = (struct expiry_offer){.terms = expiry->terms,
                                               .due = expiry_list_copy(&expiry->dropped),
                                               .next_ms = expiry->next_ms,
                                               .for_sinks = expiry->for_sinks,
                                               .basis = basis};
}

void offer_note_file(struct table *table, const struct table_file *file) {
    struct format_table *out = table->out;
    struct basis *basis = out->expiry.basis;
    bool inside = table_holds(table, file->name);
    if (basis && file->need.current && file->kind == REF_DATA && !inside)
        basis->has_data_elsewhere = true;
    if (!file->need.listed || file->need.unexpired || !inside)
        return;
    uint64_t size = 0;
    enum in_listing listed = table->scan->sink->listed(table->scan, file->name, &size);
    if (listed == LISTED_NO)
        return;
    out->expirable_files++;
    out->expirable_bytes += listed == LISTED_YES ? size : file->size;
    if (listed == LISTED_YES)
        expiry_offer_add(&out->expiry, file->name);
}

const char *offer_obstacle(const struct format_table *table) {
    const struct basis *basis = table->expiry.basis;
    if (!basis)
        return "its metadata could not be read";
    if (basis->obstacle)
        return basis->obstacle;
    if (basis->lacks_log && basis->has_data_elsewhere)
        return "its metadata has no log and names data elsewhere, as a mirror's does";
    if (table->entries.count != (basis->located ? 1 : 0) || table->uncatalogued)
        return "it has no single entry in the catalogs";
    if (table->entries.count == 1 && basis->naming != NAMING_CATALOG &&
        !catalog_takes_updates(table->entries.items[0].catalog))
        return "its catalog points to a file that other writers may follow by its name";
    return NULL;
}

void offer_free_basis(void *context) {
    struct basis *basis = context;
    free(basis->obstacle);
    free(basis->folder_key);
    free(basis->folder_address);
    free(basis->settings);
    free(basis);
}
