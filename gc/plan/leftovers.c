#include "gc/plan/leftovers.h"

#include "backend/ops.h"
#include "base/hash.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct job_folder {
    char *prefix;
    int64_t newest_ms;
    UT_hash_handle hh;
};

static struct name_verdict judge_job_file(const struct format_table *table, const char *path,
                                          bool orphans_asked) {
    (void)table;
    (void)path;
    (void)orphans_asked;
    return (struct name_verdict){.kind = NAME_HIDDEN,
                                 .reason = "it is in a job's temporary folder"};
}

/* What stands in for the format of a job's folder. */
static const struct format job_format = {
    .name = "job", .markers = (const char *const[]){NULL}, .judge_name = judge_job_file};

static struct job_folder *find_folder(const struct survey *survey, const char *key, size_t length) {
    struct job_folder *folder;
    HASH_FIND(hh, survey->job_folders, key, length, folder);
    return folder;
}

void leftovers_note_job(struct survey *survey, const struct object *object) {
    const char *key = object->key;
    for (size_t length = strlen(survey->prefix); (length = key_job_scratch_length(key, length));) {
        struct job_folder *folder = find_folder(survey, key, length);
        if (!folder) {
            folder = xcalloc(1, sizeof *folder);
            folder->prefix = xstrndup(key, length);
            HASH_ADD_KEYPTR(hh, survey->job_folders, folder->prefix, length, folder);
        }
        folder->newest_ms = MAX(folder->newest_ms, object->mtime_ms);
    }
}

/* The outermost folders that lie in no table, in order. The background takes only its own. */
static struct strings loose_folders(const struct survey *survey) {
    struct strings loose = {0};
    size_t start = strlen(survey->prefix);
    if (survey->above.inside.count > 0 || survey->above.beyond.count > 0)
        return loose;
    for (const struct job_folder *folder = survey->job_folders; folder; folder = folder->hh.next)
        if (key_job_scratch_length(folder->prefix, start) == strlen(folder->prefix) &&
            !survey_table_of(survey, folder->prefix) && !reserved_folder_in(folder->prefix) &&
            (!survey->terms.background || key_folder_length(folder->prefix) == start))
            strings_add(&loose, folder->prefix);
    strings_sort(&loose);
    return loose;
}

/* Merges them into the tables from the end, so that each table moves once. */
void leftovers_add_jobs(struct survey *survey) {
    struct strings loose = loose_folders(survey);
    size_t left = survey->table_count;
    survey->table_count += loose.count;
    survey->tables = xrealloc(survey->tables, (survey->table_count + 1) * sizeof *survey->tables);
    for (size_t jobs = loose.count; jobs > 0;) {
        struct survey_table *table = &survey->tables[left + jobs - 1];
        if (left > 0 && strcmp(survey->tables[left - 1].place.root, loose.items[jobs - 1]) > 0) {
            *table = survey->tables[--left];
            continue;
        }
        char *root = xstrdup(loose.items[--jobs]), *home = xstrndup(root, key_folder_length(root));
        strings_adopt(&survey->made_roots, root);
        strings_adopt(&survey->made_roots, home);
        *table = (struct survey_table){
            .place = {survey->gc->source, root, &job_format}, .role = ROLE_JOB, .home = home};
    }
    strings_free(&loose);
}

static void free_folder(struct job_folder *folder) {
    free(folder->prefix);
    free(folder);
}

void leftovers_free(struct survey *survey) {
    HASH_FREE_ALL(survey->job_folders, free_folder);
}

static uint64_t count_data_files(struct record *record, int64_t version) {
    uint64_t count = 0;
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_ALL, NULL);
    while (ref_cursor_next(&cursor))
        count += ref_group_is_data_of(&cursor.group, version);
    ref_cursor_close(&cursor);
    return count;
}

static void drop_cleanup(struct survey_table *table) {
    key_set_free(&table->cleanup.unused);
    free(table->cleanup.note);
    table->cleanup = (struct log_cleanup){0};
}

void leftovers_plan_log(struct survey *survey, struct survey_table *table, struct record *record,
                        int64_t oldest_kept) {
    const struct format *format = table->place.format;
    struct log_cleanup *cleanup = &table->cleanup;
    bool asked = table->rules.reclaim & RECLAIM_BIT(RECLAIM_LOG);
    if (!format->plan_cleanup || (!asked && !survey->terms.forecasts))
        return;
    if (table->cleanup_for != oldest_kept + 1) {
        table->cleanup_for = oldest_kept + 1;
        drop_cleanup(table);
        struct read_terms terms = {.policy = survey->terms.policy, .work = survey->terms.work};
        struct format_scan scan = table_read_scan(&table->place, &terms);
        format->plan_cleanup(&scan, &table->read.table, oldest_kept, asked, cleanup);
        /* Once the commits have gone, nothing would show that the checkpoint lacks a file. */
        int64_t version = cleanup->before;
        if (asked && version > 0 && cleanup->file_count < count_data_files(record, version)) {
            drop_cleanup(table);
            cleanup->note = xasprintf("its log is not cleaned: the checkpoint of version %" PRId64
                                      " names fewer files than the commits before it",
                                      version);
        }
    }
    if (asked && cleanup->note)
        strings_add(&table->report.notes, cleanup->note);
}

void leftovers_free_table(struct survey_table *table) {
    drop_cleanup(table);
    strings_free(&table->job_folders);
}

static bool is_cleaned(const struct survey_table *table, const char *key, int64_t mtime_ms,
                       enum ref_kind *goes_as) {
    return table->place.format->is_cleaned(&table->cleanup, key + strlen(table->home), mtime_ms,
                                           goes_as);
}

/* Hidden checksums go or stay with their file, which a table may reference. */
static bool follows_a_file(const struct survey *survey, const char *key, enum name_class name) {
    char *file = name == NAME_HIDDEN ? key_checksummed(key) : NULL;
    bool follows = file && inventory_find(survey->inventory, file, NULL);
    free(file);
    return follows;
}

struct gc_span leftovers_log_versions(const struct survey_table *table) {
    return (struct gc_span){0, table->cleanup.before - 1};
}

struct leftover leftover_of(const struct survey *survey, const struct survey_table *table,
                            const struct object *object, enum name_class name, unsigned reclaim) {
    struct leftover leftover = {0};
    if (name == NAME_METADATA && (reclaim & RECLAIM_BIT(RECLAIM_LOG)) &&
        table->cleanup.before > 0) {
        char *checksummed = key_checksummed(object->key);
        if (is_cleaned(table, checksummed ? checksummed : object->key, object->mtime_ms,
                       &leftover.goes_as))
            leftover.kind = RECLAIM_LOG;
        free(checksummed);
    } else if (name != NAME_METADATA && (reclaim & RECLAIM_BIT(RECLAIM_TEMPORARY))) {
        size_t length = key_job_scratch_length(object->key, strlen(table->home));
        const struct job_folder *folder = length ? find_folder(survey, object->key, length) : NULL;
        if (folder && !follows_a_file(survey, object->key, name))
            leftover = (struct leftover){.kind = RECLAIM_TEMPORARY, .newest_ms = folder->newest_ms};
    }
    return leftover;
}

void leftovers_note_planned(struct survey_table *table, const char *key) {
    struct strings *folders = &table->job_folders;
    if (folders->count == 0 || !text_starts_with(key, folders->items[folders->count - 1]))
        strings_adopt(folders, xstrndup(key, key_job_scratch_length(key, strlen(table->home))));
}

/* A local folder's time changes as it is emptied, so markers do not count here. */
static int note_newest(void *newest_ms, struct listing *page, struct err *err) {
    (void)err;
    for (size_t i = 0; i < page->count; i++)
        if (!is_bare_marker(&page->objects[i]))
            *(int64_t *)newest_ms = MAX(*(int64_t *)newest_ms, page->objects[i].mtime_ms);
    return 0;
}

int leftovers_check_jobs(const struct survey *survey, const struct survey_table *table,
                         char **reason, struct err *err) {
    for (size_t i = 0; !*reason && i < table->job_folders.count; i++) {
        const char *prefix = table->job_folders.items[i];
        int64_t newest_ms = 0;
        if (store_walk(survey->gc->source->store, survey->terms.work->priority, prefix, note_newest,
                       &newest_ms, err) < 0)
            return -1;
        if (classify_after(newest_ms, table->facts.orphan_age_ms) > survey->now_ms)
            *reason = xasprintf("a job has written to %s again", prefix);
    }
    return 0;
}
