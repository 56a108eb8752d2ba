#include "tests/gc/simulation/model.h"

#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/format.h"

#include <sys/param.h>

#define ORPHAN_AGE_MS (3 * DAY_MS)

static struct sim_set needs_of_tables(const struct sim *sim, bool only_readable) {
    struct sim_set all = {0};
    for (int i = 0; i < sim->table_count; i++) {
        const struct sim_table *table = sim->tables[i];
        if (!sim_stands(table) || (only_readable && table->access != SIM_READABLE))
            continue;
        struct sim_set needs = sim_needs(sim, table, SIM_NEVER);
        sim_add_all(&all, &needs);
    }
    return all;
}

void sim_add_version(struct sim *sim, struct sim_table *table, const struct sim_set *live,
                     const struct sim_set *also) {
    struct sim_version version = {*live, *live, sim->now_ms, SIM_NEVER};
    if (also)
        sim_add_all(&version.needs, also);
    struct sim_set needed = needs_of_tables(sim, true);
    SIM_EACH (id, &version.needs) {
        struct sim_file *file = sim->files[id];
        if (file->committed && !sim_has(&needed, id))
            file->late_ms = sim->now_ms;
        if (file->owner != table)
            continue;
        file->returned |=
            file->committed && !sim_has(&table->versions[table->version_count - 1].needs, id);
        file->committed = true;
    }
    if (table->version_count > 0)
        table->versions[table->version_count - 1].replaced_ms = sim->now_ms;
    *ARRAY_ADD(table->versions, table->version_count) = version;
}

struct sim_set sim_live(const struct sim_table *table) {
    return table->versions[table->version_count - 1].live;
}

struct sim_table *sim_table_at(const struct sim *sim, const char *root) {
    for (int i = 0; i < sim->table_count; i++)
        if (sim_stands(sim->tables[i]) && text_equal(sim->tables[i]->root, root))
            return sim->tables[i];
    return NULL;
}

/* A nested table is younger than the one around it. */
struct sim_table *sim_table_above(const struct sim *sim, const char *key) {
    for (int i = sim->table_count; i-- > 0;)
        if (sim_stands(sim->tables[i]) && text_starts_with(key, sim->tables[i]->root))
            return sim->tables[i];
    return NULL;
}

struct sim_set sim_needs(const struct sim *sim, const struct sim_table *table, int64_t before_ms) {
    struct sim_set needs = {0};
    for (size_t i = 0; i < table->version_count; i++) {
        const struct sim_version *version = &table->versions[i];
        if (version->begun_ms < before_ms &&
            version->replaced_ms >= sim->now_ms - table->retention_ms)
            sim_add_all(&needs, &version->needs);
    }
    return needs;
}

struct sim_set sim_all_needs(const struct sim *sim) {
    return needs_of_tables(sim, false);
}

bool sim_borrows(const struct sim *sim, const struct sim_table *table) {
    for (size_t i = 0; i < table->version_count; i++)
        SIM_EACH (id, &table->versions[i].live)
            if (sim->files[id]->owner != table)
                return true;
    return false;
}

bool sim_may_shorten(const struct sim *sim, const struct sim_table *table) {
    return sim->pass->host->shortens ||
           (sim->reclaim_scope && text_starts_with(table->root, sim->reclaim_scope));
}

const char *sim_awaits_commit(const struct sim *sim, const struct sim_file *file) {
    const struct sim_table *table = file->owner;
    if (!table->format->by_paths)
        return "nothing shows that its transaction has ended";
    if (table->stalled && table->waiting.drafted && sim_has(&table->waiting.added, file->id))
        return "a draft adds it";
    if (sim->now_ms - file->mtime_ms <= MAX(ORPHAN_AGE_MS, table->retention_ms))
        return "it is younger than the orphan age";
    if (table->changed_ms < file->mtime_ms)
        return "no data has been committed since it was written";
    if (table->sink_ms < file->mtime_ms && sim->now_ms - table->sink_ms <= SIM_SINK_PATIENCE_MS)
        return "the sink has not committed since it was written";
    return NULL;
}

void sim_damage(struct sim *sim, struct sim_table *table, const char *key, struct buf *content) {
    const struct sim_object *object = sim_bucket_find(&sim->bucket, key);
    table->damage = (struct sim_damage){xstrdup(key), object ? object->file : NULL};
    sim_tell(sim, "%s is damaged: %s is %s", table->root, key, content ? "unsound" : "missing");
    if (!content) {
        sim_bucket_remove(&sim->bucket, key);
        return;
    }
    sim_bucket_put(&sim->bucket, key, content->data, content->length,
                   object ? object->object.mtime_ms : sim->now_ms);
    buf_free(content);
}

void sim_cut(struct sim *sim, struct sim_table *table, const struct sim_file *file, size_t lost) {
    struct buf rest = {0};
    buf_add(&rest, file->content.data, file->content.length - lost);
    sim_damage(sim, table, file->key, &rest);
}

void sim_repair(struct sim *sim, struct sim_table *table) {
    sim_tell(sim, "%s is repaired", table->root);
    sim_bucket_remove(&sim->bucket, table->damage.key);
    if (table->damage.original)
        sim_place(sim, table->damage.original);
    free(table->damage.key);
    table->damage = (struct sim_damage){0};
}
