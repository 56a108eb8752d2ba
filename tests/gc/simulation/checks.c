#include "tests/gc/simulation/checks.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/model.h"

#include <sys/param.h>

static bool is_tarns(const char *key) {
    return text_starts_with(key, "_tarn/") || strstr(key, "/_tarn/");
}

static bool needed_before(const struct sim *sim, const struct sim_table *table,
                          const struct sim_file *file, int64_t before_ms) {
    struct sim_set needs = sim_needs(sim, table, before_ms);
    return sim_has(&needs, file->id);
}

static bool covers(const struct sim_pass *pass, const struct sim_table *table) {
    return pass->one_table ? text_equal(table->root, pass->prefix)
                           : text_starts_with(table->root, pass->prefix);
}

static bool has_intent(const struct sim_pass *pass, const char *key) {
    char *path = xasprintf("%s/audit.log", pass->host->state_dir);
    char *field = xasprintf("\"key\":\"%s\"", key);
    struct buf log = {0};
    struct err err;
    bool found = false;
    if (file_read(path, SIZE_MAX / 2, &log, &err) == 0 && log.length > pass->audit_offset) {
        char *rest = log.data + pass->audit_offset;
        for (char *line; !found && (line = strsep(&rest, "\n"));)
            found = strstr(line, field) && strstr(line, "\"outcome\":\"intended\"");
    }
    buf_free(&log);
    free(field);
    free(path);
    return found;
}

/* Rule 1. A table that Tarn may not read is still understood, if the index has all of it. */
static void check_table_is_understood(struct sim *sim, const struct sim_table *table,
                                      const char *key) {
    if (table->damage.key)
        sim_fail(sim, "rule 1: %s left a damaged table", key);
    if (table->by_catalog)
        sim_fail(sim, "rule 1: %s left a table whose current version is unclear", key);
}

/* Rules 2 and 4. A table that was dropped during the pass counts as it stood. */
static void check_owner_is_done(struct sim *sim, const struct sim_file *file) {
    const struct sim_table *owner = file->owner;
    const char *wait = file->committed ? NULL : sim_awaits_commit(sim, file);
    if (wait)
        sim_fail(sim, "rule 4: %s went, though %s", file->key, wait);
    if (needed_before(sim, owner, file, sim->pass->began_ms))
        sim_fail(sim, "rule 2: %s went, though a version within its grace period needs it",
                 file->key);
    /* Another host may put the file back between this one's last look and its delete. */
    if (file->mtime_ms < sim->pass->began_ms && sim->now_ms - file->mtime_ms <= owner->retention_ms)
        sim_fail(sim, "rule 2: %s went, though it was modified within the grace period", file->key);
    if (sim_stands(owner) && needed_before(sim, owner, file, SIM_NEVER))
        sim_add(&sim->pass->raced, file->id);
}

/* Rule 5. Outside the target, a table that the store would not give stops only the trash's expiry.
 */
static void check_others_are_done(struct sim *sim, const struct sim_file *file) {
    const struct sim_pass *pass = sim->pass;
    for (int i = 0; i < sim->table_count; i++) {
        const struct sim_table *table = sim->tables[i];
        bool withheld = table->access != SIM_READABLE || pass->troubled;
        if (table == file->owner || !sim_stands(table) || table->access == SIM_NO_LISTING ||
            (withheld && !text_starts_with(table->root, pass->target)))
            continue;
        if (needed_before(sim, table, file, SIM_NEVER) && file->late_ms < pass->searched_ms)
            sim_fail(sim, "rule 5: %s went, though %s needs it", file->key, table->root);
    }
}

/* Rule 10. */
static void check_order(struct sim *sim, const struct sim_file *file) {
    struct sim_pass *pass = sim->pass;
    if (!has_intent(pass, file->key))
        sim_fail(sim, "rule 10: %s went with no intent in the audit log", file->key);
    if (file->kind == SIM_METADATA) {
        sim_add(&pass->lost_metadata, file->id);
        return;
    }
    for (size_t i = 0; i < file->owner->version_count; i++) {
        const struct sim_set *needs = &file->owner->versions[i].needs;
        SIM_EACH (id, &pass->lost_metadata)
            if (sim_has(needs, id) && sim_has(needs, file->id))
                sim_fail(sim, "rule 10: %s went after its metadata, %s", file->key,
                         sim->files[id]->key);
    }
}

/* What holds for a commit of Tarn's and for a file that it takes from a log alike. */
static void check_may_shorten(struct sim *sim, const struct sim_table *table, const char *key) {
    if (!sim_may_shorten(sim, table) || !covers(sim->pass, table))
        sim_fail(sim, "rule 11: %s was changed, though nobody asked for a shorter history", key);
    check_table_is_understood(sim, table, key);
    if (!text_ends_with(key, "version-hint.text") && !has_intent(sim->pass, key))
        sim_fail(sim, "rule 10: %s was changed with no intent in the audit log", key);
}

static void check_log_may_go(struct sim *sim, struct sim_file *file) {
    check_may_shorten(sim, file->owner, file->key);
    const char *why = file->owner->format->take_from_log(sim, file->owner, file);
    if (why)
        sim_fail(sim, "rule 11: %s went, though %s", file->key, why);
    if (sim_copies(sim, file) == 0)
        sim_fail(sim, "rule 6: %s went with no copy in the trash", file->key);
    file->withdrawn = true;
    sim->counts.cleaned++;
}

static void check_file_may_go(struct sim *sim, struct sim_file *file) {
    const struct sim_pass *pass = sim->pass;
    if (file->kind == SIM_LOG && file->owner->format->take_from_log) {
        check_log_may_go(sim, file);
        return;
    }
    if (file->kind == SIM_FOREIGN || file->kind == SIM_LOG) {
        sim_fail(sim, "invariant 2: %s went, which is not Tarn's to delete", file->key);
        return;
    }
    if (!covers(pass, file->owner))
        sim_fail(sim, "invariant 2: %s went, which is outside the target", file->key);
    if (file->owner->dropped_ms > pass->began_ms) {
        check_table_is_understood(sim, file->owner, file->key);
        check_owner_is_done(sim, file);
    } else if (!sim_table_at(sim, file->owner->root)) {
        sim_fail(sim, "invariant 2: %s went, which is in no table", file->key);
    }
    check_others_are_done(sim, file);
    if (sim_copies(sim, file) == 0)
        sim_fail(sim, "rule 6: %s went with no copy in the trash", file->key);
    if (sim_has(&pass->host->open, file->id))
        sim_fail(sim, "rule 9: %s went while it was open", file->key);
    check_order(sim, file);

    file->trashed = true;
    file->undo_until_ms = pass->began_ms + file->owner->format->trash_ms;
    sim->counts.trashed++;
}

static void check_last_copy_may_go(struct sim *sim, struct sim_file *file) {
    if (sim->now_ms < file->undo_until_ms)
        sim_fail(sim, "rule 6: the last copy of %s went before its time", file->key);
    if (file->owner->dropped_ms > sim->pass->began_ms)
        check_table_is_understood(sim, file->owner, file->key);
    for (int i = 0; i < sim->table_count; i++) {
        const struct sim_table *table = sim->tables[i];
        if (sim_stands(table) && needed_before(sim, table, file, SIM_NEVER))
            sim_fail(sim, "rule %d: %s is lost for good, though %s needs it",
                     table->access == SIM_NO_LISTING ? 7 : 6, file->key, table->root);
    }
    file->trashed = false;
    sim->counts.expired++;
}

void sim_check_delete(struct sim *sim, const char *key) {
    const struct sim_object *object = sim_bucket_find(&sim->bucket, key);
    struct sim_file *file = object ? object->file : NULL;
    if (object && strstr(key, "_tarn/rules/")) {
        sim_fail(sim, "the stored rule %s went", key);
    } else if (object && !is_tarns(key)) {
        if (file)
            check_file_may_go(sim, file);
        else
            sim_fail(sim, "rule 1: %s went, which is damaged", key);
    } else if (file && file->trashed && !file->withdrawn && sim_copies(sim, file) == 1) {
        check_last_copy_may_go(sim, file);
    }
}

static struct sim_file *newest_file_at(const struct sim *sim, const char *key) {
    for (int id = sim->file_count; id-- > 0;)
        if (text_equal(sim->files[id]->key, key))
            return sim->files[id];
    return NULL;
}

/* Whether the write was a commit, or a part of one. */
static bool take_commit(struct sim *sim, const char *key, const struct sim_file *lost) {
    struct sim_table *table = sim_table_above(sim, key);
    if (!table || !table->format->take_commit || (lost && lost->kind != SIM_LOG) ||
        !table->format->take_commit(sim, table, sim_bucket_find(&sim->bucket, key)))
        return false;
    check_may_shorten(sim, table, key);
    if (lost)
        sim->files[lost->id]->withdrawn = true;
    return true;
}

void sim_check_write(struct sim *sim, const struct store_request *request,
                     const struct sim_file *lost) {
    if (take_commit(sim, request->key, lost))
        return;
    struct sim_object *object = sim_bucket_find(&sim->bucket, request->key);
    if (lost)
        sim_fail(sim, "Tarn wrote over %s", request->key);
    if (is_tarns(request->key)) {
        if (request->op == STORE_COPY)
            object->file = sim_bucket_find(&sim->bucket, request->write.source_key)->file;
        return;
    }
    struct sim_file *file = newest_file_at(sim, request->key);
    if (!file || file->content.length != object->object.size ||
        memcmp(file->content.data, object->bytes, file->content.length) != 0) {
        sim_fail(sim, "Tarn wrote bytes to %s that do not belong there", request->key);
        return;
    }
    sim_tell(sim, "puts back %s", file->key);
    object->file = file;
    file->mtime_ms = object->object.mtime_ms;
    file->trashed = false;
    file->put_back = true;
    file->put_back_later |=
        sim->pass->overlapped ||
        file->undo_until_ms != sim->pass->began_ms + file->owner->format->trash_ms;
    sim->counts.put_back++;
}

/* What a pass that met no fault owes to a table that it could read. */
static void check_made_whole(struct sim *sim, const struct sim_table *table) {
    const struct sim_pass *pass = sim->pass;
    struct sim_set needs =
        sim_needs(sim, table, covers(pass, table) ? pass->began_ms : pass->searched_ms);
    SIM_EACH (id, &needs) {
        const struct sim_file *file = sim->files[id];
        struct sim_table *owner = file->owner;
        if (file->withdrawn || !owner || !covers(pass, owner))
            continue;
        const struct sim_table *holder = sim_table_at(sim, owner->root);
        if (holder && (holder->damage.key || holder->access != SIM_READABLE ||
                       sim_count(&holder->to_copy) > 0))
            continue;
        bool dropped_meanwhile = !sim_stands(owner) && owner->dropped_ms >= pass->began_ms;
        if (dropped_meanwhile || (owner->outer && owner->outer->access == SIM_NO_LISTING))
            continue;
        if (file->trashed)
            sim_fail(sim, "rule 6: the pass left %s in the trash, though %s needs it", file->key,
                     table->root);
    }
}

void sim_check_pass(struct sim *sim, bool finished) {
    const struct sim_pass *pass = sim->pass;
    if (pass->troubled || pass->overlapped || !finished)
        return;
    SIM_EACH (id, &pass->raced) {
        const struct sim_file *file = sim->files[id];
        if (file->trashed && sim_stands(file->owner) &&
            needed_before(sim, file->owner, file, SIM_NEVER))
            sim_fail(sim, "rule 3: %s went after a commit named it, and did not come back",
                     file->key);
    }
    for (int i = 0; i < sim->table_count; i++)
        if (sim_stands(sim->tables[i]) && sim->tables[i]->access == SIM_READABLE)
            check_made_whole(sim, sim->tables[i]);
}

static bool is_due_in_place(const struct sim_file *file) {
    const struct sim_table *owner = file->owner;
    return !file->withdrawn &&
           !(owner && (owner->damage.original == file || sim_has(&owner->to_copy, file->id)));
}

void sim_check_world(struct sim *sim) {
    struct sim_set in_place = {0}, copied = {0};
    for (size_t i = 0; i < sim->bucket.count; i++) {
        const struct sim_object *object = sim->bucket.objects[i];
        if (object->file)
            sim_add(is_tarns(object->object.key) ? &copied : &in_place, object->file->id);
    }
    struct sim_set needs = sim_all_needs(sim);
    for (int id = 0; id < sim->file_count; id++) {
        const struct sim_file *file = sim->files[id];
        if (sim_has(&in_place, id) || !is_due_in_place(file))
            continue;
        if (file->kind == SIM_FOREIGN || file->kind == SIM_LOG)
            sim_fail(sim, "invariant 2: %s has gone", file->key);
        else if (sim_has(&needs, id) && !(file->trashed && sim_has(&copied, id)))
            sim_fail(sim, "invariant 1: %s is needed, and has gone", file->key);
    }
}

/* Where the bucket no longer shows that a file was once committed, it looks like an orphan, and
 * waits for an append that the bucket does show. */
static bool must_go(const struct sim_file *file) {
    const struct sim_table *owner = file->owner;
    if (file->kind == SIM_FOREIGN || file->kind == SIM_LOG || !sim_stands(owner) ||
        owner->by_catalog)
        return false;
    if (owner->format->lingers)
        return !owner->format->lingers(owner, file);
    /* A manifest that is open stays while the list that names it goes. */
    bool outlived_record = file->put_back || (file->kind == SIM_METADATA && file->opened);
    return owner->appended_ms > MAX(file->mtime_ms, owner->forgot_ms) ||
           (file->committed && owner->forgot_ms == 0 && !outlived_record);
}

const char *sim_find_garbage(const struct sim *sim) {
    struct sim_set needs = sim_all_needs(sim);
    for (size_t i = 0; i < sim->bucket.count; i++) {
        const struct sim_object *object = sim->bucket.objects[i];
        const char *key = object->object.key;
        const struct sim_table *table = sim_table_above(sim, key);
        if (is_tarns(key) ? strstr(key, "_tarn/trash/") && !(table && table->by_catalog)
                          : !sim_has(&needs, object->file->id) && must_go(object->file))
            return key;
    }
    return NULL;
}

const char *sim_find_late(const struct sim *sim) {
    struct sim_set needs = sim_all_needs(sim);
    SIM_EACH (id, &needs)
        if (sim->files[id]->trashed && !sim->files[id]->withdrawn)
            return sim->files[id]->key;
    return NULL;
}
