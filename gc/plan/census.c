#include "gc/plan/census.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool is_in_table(const struct census *census) {
    return census->table && census->table->role == ROLE_OWNER;
}

static enum unmanaged_cause cause_of(const struct census *census, bool in_job, enum cause cause) {
    const struct survey_table *table = census->table;
    if (is_in_table(census) && table->read.table.uncatalogued)
        return UNMANAGED_UNCATALOGUED;
    if (is_in_table(census) && !survey_understands(table))
        return table->place.format->read ? UNMANAGED_REFUSED : UNMANAGED_NEVER_REAPED;
    if (in_job)
        return UNMANAGED_TEMPORARY;
    if (!is_in_table(census))
        return UNMANAGED_OUTSIDE;
    return cause == CAUSE_FOREIGN ? UNMANAGED_FOREIGN : UNMANAGED_HIDDEN;
}

static bool holds_a_table(const struct survey *survey, const char *key, size_t length) {
    char *prefix = xstrndup(key, length);
    bool found = false;
    for (size_t i = survey_first_from(survey, prefix);
         !found && i < survey->table_count &&
         text_starts_with(survey->tables[i].place.root, prefix);
         i++)
        found = survey->tables[i].role != ROLE_JOB;
    free(prefix);
    return found;
}

/* The length of the folder one level further down the key, or `length` if there is none. */
static size_t step_down(const char *key, size_t length) {
    const char *slash = strchr(key + length, '/');
    return slash ? (size_t)(slash + 1 - key) : length;
}

/* The outermost folder that holds no table, or else the file's own. */
static size_t loose_folder_length(const struct survey *survey, const char *key, size_t top) {
    size_t length = step_down(key, top);
    while (step_down(key, length) > length && holds_a_table(survey, key, length))
        length = step_down(key, length);
    return length;
}

/* Closes the open folders that do not hold the key. */
static void leave_folders(struct census *census, const char *key) {
    size_t kept = 0;
    for (size_t i = 0; i < census->open_count; i++) {
        struct gc_folder *folder = &census->open[i];
        if (key && text_starts_with(key, folder->prefix)) {
            census->open[kept++] = *folder;
        } else {
            gc_unmanaged_offer(census->out, folder);
            free(folder->prefix);
        }
    }
    census->open_count = kept;
}

static struct gc_folder *open_folder(struct census *census, const char *key, size_t length,
                                     enum unmanaged_cause cause) {
    leave_folders(census, key);
    for (size_t i = 0; i < census->open_count; i++)
        if (census->open[i].cause == cause && strlen(census->open[i].prefix) == length)
            return &census->open[i];
    struct gc_folder *folder = ARRAY_ADD(census->open, census->open_count);
    *folder = (struct gc_folder){.prefix = xstrndup(key, length), .cause = cause};
    return folder;
}

void census_add(struct census *census, const struct object *object, enum cause verdict_cause) {
    const struct survey *survey = census->survey;
    const struct survey_table *table = census->table;
    const char *key = object->key;
    size_t job = key_job_scratch_length(key, is_in_table(census) ? strlen(table->place.root) : 0);
    enum unmanaged_cause cause = cause_of(census, job > 0, verdict_cause);

    size_t length = MAX(strlen(survey->terms.scope ? survey->terms.scope : survey->prefix),
                        table ? strlen(table->place.root) : 0);
    if (cause == UNMANAGED_TEMPORARY)
        length = MAX(length, job);
    else if (cause == UNMANAGED_FOREIGN || cause == UNMANAGED_HIDDEN)
        length = step_down(key, length);
    else if (!table)
        length = loose_folder_length(survey, key, length);

    struct gc_tally file = {1, object->size};
    tally_add(&census->out->causes[cause], file);
    tally_add(&open_folder(census, key, length, cause)->tally, file);
}

void census_finish(struct census *census) {
    leave_folders(census, NULL);
    free(census->open);
    census->open = NULL;
}
