/* cli/page.h: the report of `tarn du` as one HTML page, with no script and nothing to fetch. */
#pragma once

#include "cli/command.h"

/* The report's tables are in the order in which to show them. The first `listed` get a card. */
void page_write(struct buf *out, const struct job *job, const struct gc_report *report,
                size_t listed);
