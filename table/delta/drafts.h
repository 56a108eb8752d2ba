/* table/delta/drafts.h: keeps the files that a commit which is not yet in the log would add.
 * Where the commit is decided elsewhere, as in DynamoDB, a draft may already be acknowledged. */
#pragma once

#include "table/delta/log.h"

/* Ends the references of `drafted`, and replaces them with those of the log's drafts. One that is
 * damaged, or still being written, holds the table. */
int delta_report_drafts(struct format_scan *scan, const struct delta_log *log,
                        struct strings *drafted, struct format_table *out, struct err *err);
/* The format's list_added(). */
int delta_list_added(struct format_commit *commit, struct err *err);
