/* gc/index/journal.h: a reader's reports, set down in a scratch database while it waits on the
 * store, and then written to the table's record in short transactions. For one thread. */
#pragma once

#include "gc/index/record.h"

enum journal_op {
    JOURNAL_VISIT, /* changes nothing itself */
    JOURNAL_REFERENCE,
    JOURNAL_ADD,  /* at version `first` */
    JOURNAL_DROP, /* `last` is the last version that needs it */
};

struct journal;

struct journal *journal_new(void);
void journal_free(struct journal *journal);
int journal_check(const struct journal *journal, struct err *err);

/* These are the reports of table/format.h. */
void journal_restart(struct journal *journal);
void journal_version(struct journal *journal, const struct format_version *version);
void journal_ref(struct journal *journal, enum journal_op op, const struct format_ref *ref);
void journal_drop_all(struct journal *journal, int64_t version, int64_t time_ms);
void journal_keep_memo(struct journal *journal, const char *key);

/* Makes the record say what the reader said. `addresses` is as in struct record_numbers. If it is
 * cut short, the record is left without state, so that the next read starts again. */
int journal_apply(struct journal *journal, struct record *record, const struct format_table *table,
                  int64_t addresses, struct work *work, struct err *err);
/* For a read that did not succeed: adds the files that it named as provisional, and takes nothing
 * away. `tip` may be NULL. */
int journal_apply_refused(struct journal *journal, struct record *record, const char *tip,
                          struct work *work, struct err *err);
