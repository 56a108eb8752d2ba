/* gc/gc.c: the life of a `struct gc`, and of its results. */
#include "base/hash.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/changes.h"
#include "gc/core.h"
#include "gc/find/finder.h"
#include "gc/survey/recent.h"

#include <stdlib.h>

struct table_note {
    char *name;
    int64_t values[NOTE_KINDS];
    UT_hash_handle hh;
};

int gc_open(struct gc **out, const char *state_dir, const struct source *source,
            const struct gc_hooks *hooks, struct clock *clock, struct err *err) {
    struct catalog *catalog;
    if (catalog_open(&catalog, state_dir, err) < 0)
        return -1;
    struct gc *gc = xcalloc(1, sizeof *gc);
    gc->source = source;
    gc->clock = clock;
    if (hooks)
        gc->hooks = *hooks;
    gc->state_dir = xstrdup(state_dir);
    gc->catalog = catalog;
    gc->deleter = deleter_new(state_dir, source, hooks, clock);
    gc->stores = stores_new(source, clock);
    gc->finder = finder_new(gc->stores, clock);
    gc->changes = changes_new();
    gc->recent = recent_new();
    lock_init(&gc->lock, LOCK_TABLE_STATES);
    *out = gc;
    return 0;
}

static void free_note(struct table_note *note) {
    free(note->name);
    free(note);
}

void gc_close(struct gc *gc) {
    if (!gc)
        return;
    HASH_FREE_ALL(gc->notes, free_note);
    lock_destroy(&gc->lock);
    recent_free(gc->recent);
    changes_free(gc->changes);
    finder_free(gc->finder);
    stores_free(gc->stores);
    deleter_free(gc->deleter);
    catalog_close(gc->catalog);
    free(gc->state_dir);
    free(gc);
}

const struct source *gc_source(const struct gc *gc) {
    return gc->source;
}

struct clock *gc_clock(const struct gc *gc) {
    return gc->clock;
}

const char *gc_state_dir(const struct gc *gc) {
    return gc->state_dir;
}

struct deleter *gc_deleter(struct gc *gc) {
    return gc->deleter;
}

int64_t gc_now_ms(struct gc *gc) {
    return deleter_earlier_ms(gc->deleter);
}

int64_t gc_steady_us(struct gc *gc) {
    return gc->clock->steady_us(gc->clock);
}

struct latency_summary gc_walk_time(struct gc *gc) {
    return latency_summarise(&gc->walk_time);
}

/* Takes the lock. */
static struct table_note *lock_note(struct gc *gc, const struct table_place *place) {
    char *name =
        xasprintf("%s %s %s", place->format->name, place->source->store->identity, place->root);
    struct table_note *note;
    lock_take(&gc->lock);
    HASH_FIND_STR(gc->notes, name, note);
    if (note) {
        free(name);
        return note;
    }
    note = xcalloc(1, sizeof *note);
    note->name = name;
    for (int i = 0; i < NOTE_KINDS; i++)
        note->values[i] = GC_UNSET;
    HASH_ADD_STR(gc->notes, name, note);
    return note;
}

int64_t gc_note(struct gc *gc, const struct table_place *place, enum note_kind kind) {
    int64_t value = lock_note(gc, place)->values[kind];
    lock_release(&gc->lock);
    return value;
}

void gc_set_note(struct gc *gc, const struct table_place *place, enum note_kind kind,
                 int64_t value) {
    lock_note(gc, place)->values[kind] = value;
    lock_release(&gc->lock);
}

static void post_outside_references(struct gc *gc, const struct table_place *place,
                                    struct record *record, const struct work *work) {
    struct address_range range = {0};
    bool loose = false; /* a path can lead through a link or a mount */
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_OUTSIDE, NULL);
    while (ref_cursor_next(&cursor)) {
        const char *name = buf_text(&cursor.group.name);
        char *address = format_address(name) ? xstrdup(format_address(name))
                                             : stores_address(place->source, name);
        address_range_add(&range, address);
        loose |= text_starts_with(address, "file://");
        free(address);
    }
    ref_cursor_close(&cursor);
    changes_post(gc->changes, work, range, loose);
}

void gc_note_checked(struct gc *gc, const struct table_place *place, struct record *record,
                     const struct work *work, int64_t since_us) {
    int64_t sum = record->numbers.outside_sum;
    bool aloof = sum == 0 && record->numbers.addresses == 0;
    struct table_note *note = lock_note(gc, place);
    int64_t *values = note->values;
    bool changed = values[NOTE_UNREAD] != GC_UNSET ||
                   sum != (values[NOTE_OUTSIDE_SUM] == GC_UNSET ? 0 : values[NOTE_OUTSIDE_SUM]);
    values[NOTE_CHECKED_US] = since_us;
    values[NOTE_ALOOF_US] = aloof ? since_us : GC_UNSET;
    values[NOTE_OUTSIDE_SUM] = sum;
    values[NOTE_UNREAD] = values[NOTE_UNREAD_US] = GC_UNSET;
    lock_release(&gc->lock);
    if (changed)
        post_outside_references(gc, place, record, work);
}

int gc_open_record(struct gc *gc, const struct table_place *place, struct work *work,
                   struct record *record, struct err *err) {
    return record_open(record, gc->catalog, place->source->store->identity, place->root,
                       place->format->name, work, err);
}

int gc_forget_record(struct gc *gc, struct record *record, const struct work *work,
                     struct err *err) {
    if (record->numbers.outside_sum != 0) {
        finder_note_loss(gc->finder);
        changes_post(gc->changes, work, (struct address_range){0}, false);
    }
    record_forget(record);
    return record_check(record, err);
}

void gc_table_report_free(struct gc_table_report *report) {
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
    strings_free(&report->notes);
    gc_search_free(&report->search);
    *report = (struct gc_report){0};
}

void gc_history_free(struct gc_history *history) {
    for (size_t i = 0; i < history->count; i++)
        free(history->versions[i].operation);
    free(history->versions);
    *history = (struct gc_history){0};
}

void gc_explanation_free(struct gc_explanation *explanation) {
    object_free(&explanation->object);
    free(explanation->table);
    free(explanation->reason);
    free(explanation->spans);
    *explanation = (struct gc_explanation){0};
}
