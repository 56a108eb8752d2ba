/* gc/report/history.c: a table's versions, their sizes, and which can still be read. */
#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/report/inspect.h"

#include <stdlib.h>
#include <string.h>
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

/* The folders outside the root that lead to the last key. Keys come in order, so each folder is
 * listed once. */
struct outside {
    struct survey *survey;
    struct outside_folder {
        char *prefix;
        struct strings keys; /* in order */
        bool denied;
    } * folders;
    size_t count;
};

static void leave_folder(struct outside *outside) {
    struct outside_folder *folder = &outside->folders[--outside->count];
    strings_free(&folder->keys);
    free(folder->prefix);
}

static int collect_keys(void *keys, struct listing *page, struct err *err) {
    (void)err;
    for (size_t i = 0; i < page->count; i++)
        strings_add(keys, page->objects[i].key);
    for (size_t i = 0; i < page->skipped.count; i++)
        strings_add(keys, page->skipped.items[i]);
    return 0;
}

static int enter_folder(struct outside *outside, const char *key, struct err *err) {
    const struct survey *survey = outside->survey;
    struct outside_folder *folder = ARRAY_ADD(outside->folders, outside->count);
    *folder = (struct outside_folder){.prefix = xstrndup(key, key_folder_length(key))};
    int rc = store_list(survey->gc->source->store, survey->terms.work->priority, folder->prefix,
                        true, NULL, collect_keys, &folder->keys, err);
    strings_sort(&folder->keys);
    folder->denied = rc < 0 && (err->code == ERR_DENIED || err->code == ERR_INVALID);
    return folder->denied ? 0 : rc;
}

static int compare_key(const void *key, const void *item) {
    return strcmp(key, *(char *const *)item);
}

/* A file in a folder that may not be listed is taken to be there. */
static int is_missing(struct outside *outside, const char *key, bool *missing, struct err *err) {
    while (outside->count > 0 &&
           !text_starts_with(key, outside->folders[outside->count - 1].prefix))
        leave_folder(outside);
    bool entered = outside->count > 0 &&
                   strlen(outside->folders[outside->count - 1].prefix) == key_folder_length(key);
    if (!entered && enter_folder(outside, key, err) < 0)
        return -1;
    const struct outside_folder *folder = &outside->folders[outside->count - 1];
    const struct strings *keys = &folder->keys;
    *missing = !folder->denied && (keys->count == 0 || !bsearch(key, keys->items, keys->count,
                                                                sizeof *keys->items, compare_key));
    return 0;
}

/* Finds a file's size, and whether it is missing. A file in another store is taken to be there. */
static int weigh_file(struct outside *outside, const char *root, const struct ref_group *refs,
                      struct step *out, struct err *err) {
    const char *name = buf_text(&refs->name);
    *out = (struct step){.files = 1};
    struct object object;
    if (inventory_find(outside->survey->inventory, name, &object)) {
        out->bytes = object.size;
        object_free(&object);
        return 0;
    }
    for (size_t i = 0; i < refs->count; i++)
        out->bytes = MAX(out->bytes, refs->refs[i].size);
    bool missing = format_is_under(name, root);
    int rc = missing || format_address(name) ? 0 : is_missing(outside, name, &missing, err);
    out->missing = missing;
    return rc;
}

/* Fills in how each version differs from the one before it. */
static int take_steps(struct survey *survey, const struct survey_table *table,
                      struct record *record, const struct record_versions *versions,
                      struct step *steps, struct err *err) {
    struct outside outside = {.survey = survey};
    struct version_spans spans = {0};
    struct ref_cursor cursor;
    int rc = 0;
    ref_cursor_open(&cursor, record, REFS_ALL, NULL);
    while (rc == 0 && ref_cursor_next(&cursor)) {
        inspect_spans(&cursor.group, REF_DELETES, table->read.table.version, &spans);
        struct step amount = {0};
        if (spans.count > 0)
            rc = weigh_file(&outside, table->place.root, &cursor.group, &amount, err);
        spread(steps, versions, &spans, amount);
    }
    ref_cursor_close(&cursor);
    while (outside.count > 0)
        leave_folder(&outside);
    free(outside.folders);
    free(spans.items);
    return rc;
}

static int tell_history(void *context, struct survey *survey, const struct survey_table *table,
                        struct record *record, struct err *err) {
    struct gc_history *out = context;
    const struct format_table *read = &table->read.table;
    struct record_versions versions;
    record_versions(record, read->first_version, read->version, &versions);
    struct step *steps = xcalloc(versions.count + 1, sizeof *steps);
    int rc = take_steps(survey, table, record, &versions, steps, err);

    gc_history_free(out);
    struct gc_tally live = {0};
    uint64_t missing = 0;
    for (size_t i = 0; rc == 0 && i < versions.count; i++) {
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
    free(steps);
    record_versions_free(&versions);
    return rc;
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

void gc_history_free(struct gc_history *history) {
    for (size_t i = 0; i < history->count; i++)
        free(history->versions[i].operation);
    free(history->versions);
    *history = (struct gc_history){0};
}
