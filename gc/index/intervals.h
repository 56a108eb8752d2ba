/* gc/index/intervals.h: how reports change the intervals of one name and identity. Pure. */
#pragma once

#include "gc/index/journal.h"

void intervals_report(struct ref_group *group, enum journal_op op, const struct format_ref *ref);
/* Ends the open interval, if there is one. */
void intervals_close(struct ref_group *group, int64_t last, int64_t time_ms);
/* Keeps the file for a read that was refused, unless something keeps it for good already. */
void intervals_add_provisional(struct ref_group *group, const struct format_ref *ref);
