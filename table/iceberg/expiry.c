#include "table/iceberg/expiry.h"

#include "base/key_set.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

struct expiry_snapshot {
    const struct document_snapshot *from;
    int64_t id, age_ms;
    bool kept;
    bool in_branch; /* in the history of a branch that is kept */
    bool for_sink;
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

static struct expiry_snapshot *parent_of(const struct expiry *expiry,
                                         const struct expiry_snapshot *snapshot) {
    return find(expiry, snapshot->from->parent_id);
}

static int64_t given_or(int64_t value, int64_t otherwise) {
    return value >= 0 ? value : otherwise;
}

/* Also notes when that will end. */
static bool is_within(struct expiry *expiry, const struct expiry_snapshot *snapshot,
                      int64_t max_age_ms) {
    if (snapshot->age_ms > max_age_ms)
        return false;
    int64_t end_ms;
    if (!__builtin_add_overflow(MAX(snapshot->from->time_ms, 0), max_age_ms, &end_ms) &&
        end_ms < INT64_MAX && (expiry->next_ms == 0 || end_ms < expiry->next_ms))
        expiry->next_ms = end_ms + 1;
    return true;
}

/* A branch keeps its newest snapshots, up to the first that is both old and beyond its minimum. */
static void keep_branch(struct expiry *expiry, struct expiry_snapshot *snapshot, int64_t max_age_ms,
                        int64_t min_snapshots) {
    bool keeping = true;
    /* Counting the steps ends a history that runs in a circle. */
    for (int64_t held = 0; snapshot && held < (int64_t)expiry->count; held++) {
        keeping = keeping && (held < min_snapshots || is_within(expiry, snapshot, max_age_ms));
        if (!keeping && snapshot->in_branch)
            return;
        snapshot->kept |= keeping;
        snapshot->in_branch = true;
        snapshot = parent_of(expiry, snapshot);
    }
}

static bool shows_new_sink(const struct expiry_snapshot *snapshot, struct key_set *seen) {
    struct strings markers = {0};
    document_sink_markers(snapshot->from, &markers);
    bool any = false;
    for (size_t i = 0; i < markers.count; i++)
        any |= key_set_add(seen, markers.items[i]);
    strings_free(&markers);
    return any;
}

/* A sink that starts again walks back from the head to its last commit, and stops at a gap. If it
 * does not find that commit, it writes the same rows a second time. */
static void keep_way_to_sinks(struct expiry *expiry, struct expiry_snapshot *head) {
    struct key_set seen = {0};
    size_t needed = 0;
    struct expiry_snapshot *at = head;
    for (size_t steps = 1; at && steps <= expiry->count; steps++, at = parent_of(expiry, at))
        if (at->from->sink && shows_new_sink(at, &seen) && is_within(expiry, at, SINK_PATIENCE_MS))
            needed = steps;
    key_set_free(&seen);
    for (at = head; at && needed > 0; needed--, at = parent_of(expiry, at))
        at->for_sink = true;
}

/* After a rollback or a gap no branch leads to a sink's last commit. It still shows that the sink
 * exists, so that the files of its next commit are not taken for orphans. */
static void keep_last_of_sinks(struct expiry *expiry, const struct document *document) {
    struct key_set seen = {0};
    for (size_t i = document->snapshot_count; i-- > 0;) {
        struct expiry_snapshot *at = find(expiry, document->snapshots[i].id);
        if (at->from->sink && shows_new_sink(at, &seen) && is_within(expiry, at, SINK_PATIENCE_MS))
            at->for_sink = true;
    }
    key_set_free(&seen);
}

static void weigh_ref(struct expiry *expiry, const struct document *document,
                      const struct document_ref *ref) {
    const struct expiry_terms *terms = &expiry->terms;
    struct expiry_snapshot *snapshot = find(expiry, ref->snapshot_id);
    int64_t table_ref_age = given_or(document_number(document, PROPERTY_REF_AGE, -1), INT64_MAX);
    if (!snapshot)
        return;
    if (!text_equal(ref->name, MAIN_BRANCH) &&
        !is_within(expiry, snapshot, given_or(ref->max_ref_age_ms, table_ref_age))) {
        strings_add(&expiry->dropped.refs, ref->name);
        return;
    }
    snapshot->kept = true;
    if (!ref->branch)
        return;
    int64_t minimum =
        given_or(ref->min_snapshots, document_number(document, PROPERTY_MIN_SNAPSHOTS, 1));
    keep_branch(expiry, snapshot,
                MAX(given_or(ref->max_snapshot_age_ms, terms->retain_ms), terms->asked_ms),
                MAX(minimum, MIN(terms->keep_versions, INT64_MAX - 1) + 1));
    keep_way_to_sinks(expiry, snapshot);
}

/* Old files have no refs, and some writers move only one of the two. */
static void weigh_refs(struct expiry *expiry, const struct document *document) {
    bool has_current = false;
    for (size_t i = 0; i < document->ref_count; i++) {
        const struct document_ref *ref = &document->refs[i];
        has_current |=
            text_equal(ref->name, MAIN_BRANCH) && ref->snapshot_id == document->current_snapshot_id;
        weigh_ref(expiry, document, ref);
    }
    struct document_ref implied = {
        MAIN_BRANCH, document->current_snapshot_id, true, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN};
    if (!has_current)
        weigh_ref(expiry, document, &implied);
}

struct expiry expiry_plan(const struct document *document, struct expiry_terms terms) {
    struct expiry expiry = {.items = xcalloc(document->snapshot_count + 1, sizeof *expiry.items),
                            .count = document->snapshot_count,
                            .terms = terms};
    for (size_t i = 0; i < expiry.count; i++) {
        const struct document_snapshot *snapshot = &document->snapshots[i];
        struct expiry_snapshot *item = &expiry.items[i];
        *item = (struct expiry_snapshot){.from = snapshot, .id = snapshot->id};
        if (__builtin_sub_overflow(terms.now_ms, snapshot->time_ms, &item->age_ms))
            item->age_ms = 0;
    }
    qsort(expiry.items, expiry.count, sizeof *expiry.items, by_id);

    weigh_refs(&expiry, document);
    keep_last_of_sinks(&expiry, document);
    for (size_t i = 0; i < expiry.count; i++) {
        struct expiry_snapshot *item = &expiry.items[i];
        item->kept = item->kept || (!item->in_branch && is_within(&expiry, item, terms.retain_ms));
        expiry.for_sinks += item->for_sink && !item->kept;
        item->kept |= item->for_sink;
    }
    for (size_t i = 0; i < expiry.count; i++)
        if (!expiry_keeps(&expiry, document->snapshots[i].id))
            strings_adopt(&expiry.dropped.snapshots,
                          xasprintf("%" PRId64, document->snapshots[i].id));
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
    expiry_list_free(&expiry->dropped);
    *expiry = (struct expiry){0};
}

static bool is_absent_or_count(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return !value || json_is_null(value) ||
           (json_is_integer(value) && json_integer_value(value) >= 0);
}

static bool is_clear(const json_t *ref) {
    const char *type = json_string_value(json_object_get(ref, "type"));
    return (text_equal(type, "branch") || text_equal(type, "tag")) &&
           is_absent_or_count(ref, "max-ref-age-ms") &&
           is_absent_or_count(ref, "max-snapshot-age-ms") &&
           is_absent_or_count(ref, "min-snapshots-to-keep");
}

static char *doubt_settings(const struct document *document) {
    static const char *const numbers[] = {PROPERTY_SNAPSHOT_AGE, PROPERTY_REF_AGE,
                                          PROPERTY_MIN_SNAPSHOTS, PROPERTY_LOG_LENGTH};
    const char *gc = document_property(document, PROPERTY_GC);
    if (gc && strcasecmp(gc, "true") != 0)
        return xstrdup(PROPERTY_GC " is not true");
    if (document->encrypted)
        return xstrdup("it is encrypted");
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (document_number(document, numbers[i], 0) == NOT_GIVEN)
            return xasprintf("%s is not a number", numbers[i]);
    return NULL;
}

char *expiry_doubt(const struct document *document, const struct expiry *expiry) {
    for (size_t i = 0; i < expiry->count; i++) {
        const struct expiry_snapshot *item = &expiry->items[i];
        const json_t *parent = json_object_get(item->from->json, "parent-snapshot-id");
        if (i > 0 && item[-1].id == item->id)
            return xasprintf("two snapshots have the id %" PRId64, item->id);
        if (item->from->time_ms <= 0 ||
            (parent && !json_is_null(parent) && !json_is_integer(parent)))
            return xasprintf("the time or the parent of snapshot %" PRId64 " is unclear", item->id);
    }
    const json_t *refs = json_object_get(document->json, "refs");
    for (size_t i = 0; i < document->ref_count; i++) {
        const struct document_ref *ref = &document->refs[i];
        if (!is_clear(json_object_get(refs, ref->name)) ||
            (ref->snapshot_id != NO_SNAPSHOT && !expiry_lists(expiry, ref->snapshot_id)))
            return xasprintf("its branch or tag \"%s\" is not understood", ref->name);
    }
    if (document->current_snapshot_id != NO_SNAPSHOT &&
        !expiry_lists(expiry, document->current_snapshot_id))
        return xstrdup("its current snapshot is not listed");
    return doubt_settings(document);
}
