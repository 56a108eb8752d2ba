/* table/iceberg/offer.h: what a read says about the table's expiry, and whether Tarn may commit it.
 */
#pragma once

#include "table/iceberg/expiry.h"
#include "table/iceberg/table.h"

/* What a commit needs to know from the read: an expiry_offer's `basis`. */
struct basis {
    char *obstacle; /* or NULL */
    enum iceberg_naming naming;
    bool located;                      /* a catalog named the head */
    char *folder_key, *folder_address; /* of the head's folder, each with its '/' */
    char *settings;                    /* as offer_settings() gave them */
    /* A library's commits leave a log. Without one, a table whose data lies elsewhere is a copy of
     * another format's metadata, which its writer will go on numbering by itself. */
    bool lacks_log, has_data_elsewhere;
};

/* Fills the table's offer from its head. */
void offer_make(struct table *table, const struct document *head, const struct expiry *expiry);
/* Takes note of a file that is about to be reported. */
void offer_note_file(struct table *table, const struct table_file *file);

/* What must be as it was for an offer to hold. The caller frees it. */
char *offer_settings(const struct document *document);

/* For the format's expirer. */
const char *offer_obstacle(const struct format_table *table);
void offer_free_basis(void *basis);
