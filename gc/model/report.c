#include "gc/model/report.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

static bool is_larger(const struct gc_folder *a, const struct gc_folder *b) {
    return a->tally.bytes != b->tally.bytes ? a->tally.bytes > b->tally.bytes
                                            : strcmp(a->prefix, b->prefix) < 0;
}

void gc_unmanaged_offer(struct gc_unmanaged *unmanaged, const struct gc_folder *folder) {
    ARRAY_ADD(unmanaged->folders, unmanaged->folder_count);
    struct gc_folder *place = &unmanaged->folders[unmanaged->folder_count - 1];
    for (; place > unmanaged->folders && is_larger(folder, place - 1); place--)
        *place = place[-1];
    *place = (struct gc_folder){xstrdup(folder->prefix), folder->cause, folder->tally};
    if (unmanaged->folder_count > LARGEST_FOLDERS)
        free(unmanaged->folders[--unmanaged->folder_count].prefix);
}

void gc_unmanaged_add(struct gc_unmanaged *sum, const struct gc_unmanaged *more) {
    for (int cause = 0; cause < UNMANAGED_CAUSES; cause++)
        tally_add(&sum->causes[cause], more->causes[cause]);
    for (size_t i = 0; i < more->folder_count; i++)
        gc_unmanaged_offer(sum, &more->folders[i]);
}

void gc_unmanaged_free(struct gc_unmanaged *unmanaged) {
    for (size_t i = 0; i < unmanaged->folder_count; i++)
        free(unmanaged->folders[i].prefix);
    free(unmanaged->folders);
    *unmanaged = (struct gc_unmanaged){0};
}

struct gc_tally gc_classes_total(const struct gc_tally *classes) {
    struct gc_tally total = {0};
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        tally_add(&total, classes[kind]);
    return total;
}

void gc_table_report_free(struct gc_table_report *report) {
    expiry_list_free(&report->expired);
    free(report->root);
    free(report->format);
    free(report->name);
    free(report->refused);
    free(report->trend);
    gc_unmanaged_free(&report->unmanaged);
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
    gc_unmanaged_free(&report->unmanaged);
    strings_free(&report->failed);
    listing_free(&report->aborted);
    strings_free(&report->notes);
    gc_search_free(&report->search);
    *report = (struct gc_report){0};
}
