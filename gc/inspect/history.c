/* gc/inspect/history.c: a table's versions, their sizes, and which can still be read. */
#include "base/mem.h"
#include "gc/inspect/inspect.h"

#include <stdlib.h>
#include <sys/param.h>

/* How a version differs from the one before it. The sums wrap, so that one can be taken away. */
struct step {
    uint64_t files, bytes, missing;
};

/* The place of the first version that is not below `version`. */
static size_t place_of(const struct record_versions *versions, int64_t version) {
    size_t low = 0;
    size_t high = versions->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (versions->items[middle].version < version)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void spread(struct step *steps, const struct record_versions *versions,
                   const struct version_spans *spans, struct step amount) {
    for (size_t i = 0; i < spans->count; i++) {
        struct step *start = &steps[place_of(versions, spans->items[i].first)];
        struct step *end = &steps[place_of(versions, MIN(spans->items[i].last, INT64_MAX - 1) + 1)];
        start->files += amount.files;
        start->bytes += amount.bytes;
        start->missing += amount.missing;
        end->files -= amount.files;
        end->bytes -= amount.bytes;
        end->missing -= amount.missing;
    }
}

/* A file outside the root was not listed, and is taken to be there. */
static struct step weigh_file(struct survey *survey, const char *root,
                              const struct ref_group *refs) {
    const char *name = buf_text(&refs->name);
    struct step amount = {.files = 1};
    struct object object;
    if (inventory_find(survey->inventory, name, &object)) {
        amount.bytes = object.size;
        object_free(&object);
        return amount;
    }
    amount.missing = format_is_under(name, root);
    for (size_t i = 0; i < refs->count; i++)
        amount.bytes = MAX(amount.bytes, refs->refs[i].size);
    return amount;
}

static int tell_history(void *context, struct survey *survey, const struct survey_table *table,
                        struct record *record, struct err *err) {
    (void)err;
    struct gc_history *out = context;
    const struct format_table *read = &table->reading.table;
    struct record_versions versions;
    record_versions(record, read->first_version, read->version, &versions);
    struct step *steps = xcalloc(versions.count + 1, sizeof *steps);
    struct version_spans spans = {0};
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_ALL, NULL);
    while (ref_cursor_next(&cursor)) {
        inspect_spans(&cursor.group, REF_DELETES, read->version, &spans);
        if (spans.count > 0)
            spread(steps, &versions, &spans, weigh_file(survey, table->place.root, &cursor.group));
    }
    ref_cursor_close(&cursor);

    gc_history_free(out);
    struct gc_tally live = {0};
    uint64_t missing = 0;
    for (size_t i = 0; i < versions.count; i++) {
        const struct format_version *version = &versions.items[i];
        tally_add(&live, (struct gc_tally){steps[i].files, steps[i].bytes});
        missing += steps[i].missing;
        *ARRAY_ADD(out->versions, out->count) = (struct gc_version){
            .version = version->version,
            .time_ms = version->time_ms,
            .operation = xstrdup(version->operation),
            .readable = missing == 0 && !inspect_in_gap(read, version->version),
            .live = live,
        };
    }
    free(spans.items);
    free(steps);
    record_versions_free(&versions);
    return 0;
}

struct history_question {
    const char *root;
    struct gc_history *out;
};

static int use_survey(void *context, struct survey *survey, struct err *err) {
    struct history_question *question = context;
    return inspect_record(survey, question->root, tell_history, question->out, err);
}

int gc_history(struct gc *gc, const struct gc_request *request, struct gc_history *out,
               struct err *err) {
    *out = (struct gc_history){0};
    struct work work;
    work_init(&work, request->progress, STORE_AHEAD);
    struct recent_question question = {
        .prefix = request->prefix, .policy = request->policy, .work = &work, .afresh = true};
    int rc = recent_use(gc, &question, use_survey, &(struct history_question){request->prefix, out},
                        err);
    work_destroy(&work);
    return rc;
}
