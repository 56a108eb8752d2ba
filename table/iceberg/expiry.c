#include "table/iceberg/expiry.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

struct expiry_snapshot {
    int64_t id, parent_id, age_ms;
    bool kept;
    bool in_branch; /* in the history of a branch that is kept */
};

static int by_id(const void *a, const void *b) {
    int64_t left = ((const struct expiry_snapshot *)a)->id;
    int64_t right = ((const struct expiry_snapshot *)b)->id;
    return (left > right) - (left < right);
}

static struct expiry_snapshot *find(const struct expiry *expiry, int64_t id) {
    struct expiry_snapshot wanted = {.id = id};
    return bsearch(&wanted, expiry->items, expiry->count, sizeof wanted, by_id);
}

static int64_t given_or(int64_t value, int64_t otherwise) {
    return value >= 0 ? value : otherwise;
}

/* A branch keeps its newest snapshots, up to the first that is both old and beyond its minimum. */
static void keep_branch(struct expiry *expiry, struct expiry_snapshot *snapshot, int64_t max_age_ms,
                        int64_t min_snapshots) {
    bool keeping = true;
    /* Counting the steps ends a history that runs in a circle. */
    for (int64_t held = 0; snapshot && held < (int64_t)expiry->count; held++) {
        keeping &= held < min_snapshots || snapshot->age_ms <= max_age_ms;
        if (!keeping && snapshot->in_branch)
            return;
        snapshot->kept |= keeping;
        snapshot->in_branch = true;
        snapshot = find(expiry, snapshot->parent_id);
    }
}

static void keep_ref(struct expiry *expiry, const struct document *document,
                     const struct document_ref *ref, int64_t max_age_ms) {
    struct expiry_snapshot *snapshot = find(expiry, ref->snapshot_id);
    int64_t table_ref_age = given_or(document_number(document, PROPERTY_REF_AGE, -1), INT64_MAX);
    if (!snapshot || (!text_equal(ref->name, "main") &&
                      snapshot->age_ms > given_or(ref->max_ref_age_ms, table_ref_age)))
        return;
    snapshot->kept = true;
    int64_t table_minimum = document_number(document, PROPERTY_MIN_SNAPSHOTS, 1);
    if (ref->branch)
        keep_branch(expiry, snapshot, given_or(ref->max_snapshot_age_ms, max_age_ms),
                    given_or(ref->min_snapshots, table_minimum));
}

struct expiry expiry_plan(const struct document *document, int64_t now_ms, int64_t max_age_ms) {
    struct expiry expiry = {xcalloc(document->snapshot_count + 1, sizeof *expiry.items),
                            document->snapshot_count};
    for (size_t i = 0; i < expiry.count; i++) {
        const struct document_snapshot *snapshot = &document->snapshots[i];
        struct expiry_snapshot *item = &expiry.items[i];
        *item = (struct expiry_snapshot){.id = snapshot->id, .parent_id = snapshot->parent_id};
        if (__builtin_sub_overflow(now_ms, snapshot->time_ms, &item->age_ms))
            item->age_ms = 0;
    }
    qsort(expiry.items, expiry.count, sizeof *expiry.items, by_id);

    bool has_main = false;
    for (size_t i = 0; i < document->ref_count; i++) {
        has_main |= text_equal(document->refs[i].name, "main");
        keep_ref(&expiry, document, &document->refs[i], max_age_ms);
    }
    struct document_ref implied = {
        "main", document->current_snapshot_id, true, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN};
    if (!has_main)
        keep_ref(&expiry, document, &implied, max_age_ms);
    for (size_t i = 0; i < expiry.count; i++)
        expiry.items[i].kept |= !expiry.items[i].in_branch && expiry.items[i].age_ms <= max_age_ms;
    return expiry;
}

bool expiry_lists(const struct expiry *expiry, int64_t snapshot_id) {
    return find(expiry, snapshot_id) != NULL;
}

bool expiry_keeps(const struct expiry *expiry, int64_t snapshot_id) {
    const struct expiry_snapshot *snapshot = find(expiry, snapshot_id);
    return !snapshot || snapshot->kept;
}

void expiry_free(struct expiry *expiry) {
    free(expiry->items);
    *expiry = (struct expiry){0};
}
