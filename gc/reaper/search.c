#include "gc/reaper/search.h"

#include "base/text.h"
#include "gc/plan/referrers.h"

/* In one interval, the watch asks about this many of the tables outside the source that reference
 * only their own files. */
enum { SELF_CONTAINED_PER_INTERVAL = 32 };

/* Adds each table's root once, and frees the tables. */
static void take_roots(struct known_tables *tables, struct strings *roots) {
    known_tables_sort(tables);
    for (size_t i = 0; i < tables->count; i++)
        if (i == 0 || !text_equal(tables->items[i].root, tables->items[i - 1].root))
            strings_add(roots, tables->items[i].root);
    known_tables_free(tables);
}

int gc_search_tables(struct gc *gc, const struct gc_progress *progress, struct strings *roots,
                     struct err *err) {
    const struct source *source = gc->source;
    struct work work;
    work_init(&work, progress, STORE_BACKGROUND);
    struct search_result found = {0};
    int rc = finder_search(gc->finder, source, &(struct search_terms){.kind = SEARCH_CHEAP}, &work,
                           &found, err);
    if (rc == 0)
        rc = record_list(gc->index, source->store->identity, source->prefix, &found.tables, err);
    take_roots(&found.tables, roots);
    for (size_t i = 0; i < found.trashes.count; i++)
        strings_add(roots, found.trashes.items[i]);
    search_result_free(&found);
    work_destroy(&work);
    return rc;
}

struct watch {
    struct gc *gc;
    const struct gc_policy *policy;
    struct work work;
    struct neighbours tables;
    int64_t now_us, self_contained_since_us;
};

static int watch_table(void *context, size_t index, struct err *err) {
    struct watch *watch = context;
    struct gc *gc = watch->gc;
    const struct neighbour *table = &watch->tables.items[index];
    struct table_place place = {table->source, table->root, table->format};
    if (table->source == gc->source || table->format->keeps_to_root)
        return 0;
    int64_t self_contained_us = table_state(gc->states, &place, STATE_SELF_CONTAINED_US);
    if (self_contained_us != GC_UNSET && self_contained_us > watch->self_contained_since_us)
        return 0;
    struct gc_policy policy = referrers_policy(gc, watch->policy, table->source);
    struct read_terms terms = {.policy = &policy, .now_ms = gc_now_ms(gc), .work = &watch->work};
    struct record record;
    enum read_status status;
    struct err why;
    int rc = gc_open_record(gc, &place, &watch->work, &record, err);
    if (rc == 0)
        rc = table_read_refresh(gc, &place, &record, &terms, watch->now_us - 1, &status, &why, err);
    record_close(&record);
    return rc;
}

int gc_watch_neighbours(struct gc *gc, const struct gc_request *request, int64_t interval_ms,
                        struct err *err) {
    struct watch watch = {.gc = gc, .policy = request->policy};
    work_init(&watch.work, request->progress, STORE_BACKGROUND);
    struct search_terms terms = {.kind = SEARCH_CHEAP};
    int rc = neighbours_search(gc, watch.policy, gc->source->prefix, terms, &watch.work,
                               &watch.tables, err);
    if (rc == 0)
        rc = referrers_recall(gc, watch.policy, false, &watch.tables, err);
    watch.now_us = gc_steady_us(gc);
    watch.self_contained_since_us =
        watch.now_us -
        interval_ms * 1000 * (int64_t)(watch.tables.count / SELF_CONTAINED_PER_INTERVAL);
    if (rc == 0)
        rc = work_each(watch.tables.count, watch_table, &watch, err);
    neighbours_free(&watch.tables);
    work_destroy(&watch.work);
    return rc;
}
