/* cli/page_parts.h: what the files that make the page share. */
#pragma once

#include "cli/command.h"

struct page {
    struct buf *out;
    const struct job *job;
    const struct gc_report *report;
    size_t listed; /* the tables that have a card, whose id is "t" and their number */
};

extern const char page_style[];

/* Adds any bytes as text, fit for an element or a quoted attribute. */
void page_add_text(const struct page *page, const char *text);
/* Likewise, the name of a table or a folder. */
void page_add_name(const struct page *page, const char *prefix);

/* One band for each class that has bytes, to fill a flex box. */
void page_add_bands(const struct page *page, const struct gc_tally *classes);
void page_add_treemap(const struct page *page);
void page_add_trend(const struct page *page, const struct gc_table_report *table);
