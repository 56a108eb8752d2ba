#include "gc/model/report.h"

#include <stdlib.h>

void gc_table_report_free(struct gc_table_report *report) {
    expiry_list_free(&report->expired);
    free(report->root);
    free(report->format);
    free(report->refused);
    strings_free(&report->notes);
    *report = (struct gc_table_report){0};
}

void gc_search_free(struct gc_search *search) {
    strings_free(&search->within);
    strings_free(&search->skipped);
    strings_free(&search->unread);
    *search = (struct gc_search){0};
}

void gc_report_free(struct gc_report *report) {
    for (size_t i = 0; i < report->table_count; i++)
        gc_table_report_free(&report->tables[i]);
    free(report->tables);
    strings_free(&report->failed);
    listing_free(&report->aborted);
    strings_free(&report->notes);
    gc_search_free(&report->search);
    *report = (struct gc_report){0};
}
