#include "gc/plan/uploads.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/plan/checks.h"

#include <stdlib.h>
#include <string.h>

static int64_t orphan_age_at(const struct gc_policy *policy, const char *key) {
    return rules_for(policy, key, NULL, 0).orphan_age_ms;
}

static void add_upload(struct version_page *list, const struct object_version *upload) {
    *ARRAY_ADD(list->items, list->count) =
        (struct object_version){.object = object_copy(&upload->object), .id = xstrdup(upload->id)};
}

/* An upload for which the store gives no time may have begun just now. */
static bool is_silent(const struct gc_policy *policy, const struct object *upload, int64_t now_ms) {
    return upload->mtime_ms > 0 &&
           classify_after(upload->mtime_ms, orphan_age_at(policy, upload->key)) <= now_ms;
}

/* `id` is NULL, or that of the only upload to look at. */
static int find_silent(struct gc *gc, const struct gc_policy *policy, const char *prefix,
                       const char *id, int64_t now_ms, struct work *work, struct version_page *out,
                       struct err *err) {
    *out = (struct version_page){0};
    char *token = NULL;
    do {
        struct store_request request = {
            .op = STORE_LIST_UPLOADS,
            .priority = work->priority,
            .key = prefix,
            .versions = {.token = token, .upload_id = id, .with_sizes = true}};
        int rc = work_step(work, "listing uploads", out->count, 0, err) < 0
                     ? -1
                     : store_run(gc->source->store, &request, err);
        free(token);
        if (rc < 0)
            return err_prefix(err, "cannot list unfinished uploads");
        struct version_page *page = &request.versions.page;
        for (size_t i = 0; i < page->count; i++) {
            const struct object *object = &page->items[i].object;
            if (text_starts_with(object->key, prefix) && !rules_exclude(policy, object->key) &&
                is_silent(policy, object, now_ms))
                add_upload(out, &page->items[i]);
        }
        token = xstrdup(page->next);
        version_page_free(page);
    } while (token);
    return 0;
}

int uploads_find_silent(struct gc *gc, const struct gc_policy *policy, const char *prefix,
                        int64_t now_ms, struct work *work, struct version_page *out,
                        struct err *err) {
    return find_silent(gc, policy, prefix, NULL, now_ms, work, out, err);
}

int uploads_check_silent(struct gc *gc, const struct gc_policy *policy,
                         const struct object_version *upload, int64_t now_ms, struct work *work,
                         bool *silent, struct err *err) {
    struct version_page found;
    int rc = find_silent(gc, policy, upload->object.key, upload->id, now_ms, work, &found, err);
    /* The times are not compared: MinIO gives an empty upload another in a listing by its key. */
    *silent = rc == 0 && found.count > 0 && found.items[0].object.size == upload->object.size;
    version_page_free(&found);
    return rc;
}

/* An undelete also leaves holds outside tables: above a job's folder, and where a table was. */
static bool is_in_held_folder(const struct survey *survey, const char *key) {
    bool held = false;
    for (size_t length = strlen(survey->prefix); !held && length <= strlen(key); length++) {
        if (length > 0 && key[length - 1] != '/')
            continue;
        char *folder = xstrndup(key, length);
        held = checks_undelete_hold(survey, folder) > survey->now_ms;
        free(folder);
    }
    return held;
}

/* Nothing is aborted in a table that is held or not understood, nor in one above the prefix. Sets
 * *table to the one that holds the key, if any does. */
static bool may_go(const struct survey *survey, const struct object *upload,
                   struct survey_table **table) {
    *table = survey_table_of(survey, upload->key);
    if (!*table || survey_is_leftover(*table)) {
        *table = NULL;
        return survey->above.inside.count == 0 && survey->above.beyond.count == 0 &&
               !is_in_held_folder(survey, upload->key);
    }
    const struct table_facts *facts = &(*table)->facts;
    return survey_understands(*table) && facts->held_until_ms <= survey->now_ms &&
           classify_after(upload->mtime_ms, facts->orphan_age_ms) <= survey->now_ms;
}

static int plan_upload(struct survey *survey, const struct object_version *upload,
                       struct err *err) {
    const struct gc_policy *policy = survey->terms.policy;
    const char *key = upload->object.key;
    struct survey_table *table;
    if (!may_go(survey, &upload->object, &table))
        return 0;
    tally_add(table ? &table->report.could_free[RECLAIM_UPLOADS] : &survey->unowned_uploads,
              (struct gc_tally){1, upload->object.size});
    if (!(rules_reclaim(policy, key) & RECLAIM_BIT(RECLAIM_UPLOADS)))
        return 0;
    add_upload(&survey->uploads, upload);
    return rules_check_orphan_age(policy, orphan_age_at(policy, key), err);
}

int uploads_plan(struct survey *survey, struct err *err) {
    const struct survey_terms *terms = &survey->terms;
    const char *prefix = terms->scope ? terms->scope : survey->prefix;
    bool asked = terms->with_uploads &&
                 (rules_reclaim_under(terms->policy, prefix) & RECLAIM_BIT(RECLAIM_UPLOADS));
    if (survey->gc->source->store->caps.folder || (!asked && !terms->forecasts))
        return 0;
    struct version_page silent;
    int rc = uploads_find_silent(survey->gc, terms->policy, prefix, survey->now_ms, terms->work,
                                 &silent, err);
    for (size_t i = 0; rc == 0 && i < silent.count; i++)
        rc = plan_upload(survey, &silent.items[i], err);
    version_page_free(&silent);
    if (rc == 0 || err->code == ERR_CANCELLED || err->code == ERR_USAGE)
        return rc;
    /* Leave to list uploads is a permission of its own, which all else can do without. */
    if (asked && err->code != ERR_DENIED && err->code != ERR_UNSUPPORTED)
        return -1;
    if (asked || err->code != ERR_DENIED)
        survey->upload_trouble = xstrdup(err->msg);
    return 0;
}
