#include "tests/gc/simulation/writers.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/model.h"
#include "tests/gc/simulation/rules.h"

/* Enough for any step, and for winding up every table. */
enum { SPARE_FILES = 256 };

bool sim_has_room(const struct sim *sim) {
    return sim->file_count < SIM_SET_SIZE - SPARE_FILES && sim->table_count < SIM_MAX_TABLES;
}

static bool is_copied_in(const struct sim_table *table) {
    return sim_next(&table->to_copy, 0) >= 0;
}

static bool is_writable(const struct sim_table *table) {
    return sim_stands(table) && !table->damage.key && !is_copied_in(table);
}

static bool can_restore(const struct sim_table *table) {
    return is_writable(table) && table->format->by_paths;
}

static bool is_stalled(const struct sim_table *table) {
    return is_writable(table) && table->stalled;
}

static struct sim_table *pick_table(struct sim *sim, bool (*fits)(const struct sim_table *table)) {
    struct sim_set fitting = {0};
    for (int i = 0; i < sim->table_count; i++)
        if (fits(sim->tables[i]))
            sim_add(&fitting, i);
    int id = sim_pick(sim, &fitting);
    return id < 0 ? NULL : sim->tables[id];
}

/* A draft stays a draft only on a table that is idle, so such a one is seldom chosen. */
static struct sim_table *pick_to_write(struct sim *sim,
                                       bool (*fits)(const struct sim_table *table)) {
    struct sim_table *table = pick_table(sim, fits);
    return table && table->stalled && table->waiting.drafted && !sim_one_in(sim, 4) ? NULL : table;
}

struct sim_table *sim_any_table(struct sim *sim) {
    return pick_table(sim, sim_stands);
}

/* A root is used again only once its last table's files have gone, and no pass has them in mind. */
static bool is_vacant(const struct sim *sim, const char *root) {
    for (int i = 0; i < sim->table_count; i++)
        if (text_equal(sim->tables[i]->root, root) && (sim->pass || sim_stands(sim->tables[i])))
            return false;
    for (int id = 0; id < sim->file_count; id++)
        if (text_starts_with(sim->files[id]->key, root) && sim_in_place(sim, sim->files[id]))
            return false;
    return true;
}

#define NESTED_ROOT SIM_FIRST_ROOT "archive/"

/* Only Delta allows a table inside another. */
static const struct sim_table *may_nest(const struct sim *sim, const struct sim_format *format) {
    const struct sim_table *outer = sim_table_at(sim, SIM_FIRST_ROOT);
    return outer && is_writable(outer) && outer->format == &sim_delta && format == &sim_delta
               ? outer
               : NULL;
}

/* NULL if the root that it chose is taken. */
static struct sim_table *new_table(struct sim *sim, const struct sim_format *format, bool staging) {
    static const char *const roots[] = {SIM_FIRST_ROOT, SIM_LAKE "events2/", SIM_LAKE "db/orders/",
                                        "sandbox/trial/", "users/team/2030/copy/"};
    static const char *const partitions[] = {SIM_LAKE "volume/db1/2/3/", "volume/db1/4/5/"};
    const char *root = !format->by_paths                ? SIM_CHOOSE(sim, partitions)
                       : is_vacant(sim, SIM_FIRST_ROOT) ? SIM_FIRST_ROOT
                                                        : SIM_CHOOSE(sim, roots);
    const struct sim_table *outer = !staging && sim_one_in(sim, 4) ? may_nest(sim, format) : NULL;
    root = outer ? NESTED_ROOT : root;
    if (!is_vacant(sim, root))
        return NULL;
    struct sim_table *table = xmalloc(sizeof *table);
    *table = (struct sim_table){.id = sim->table_count,
                                .root = root,
                                .outer = outer,
                                .format = format,
                                .partitioned = sim_one_in(sim, 3),
                                .dropped_ms = SIM_NEVER,
                                .staging = staging};
    sim->tables[sim->table_count++] = table;
    format->create(sim, table);
    table->retention_ms = sim_retention_ms(sim, table);
    sim_tell(sim, "%s is created%s: %s%s, retention %s", root, staging ? " elsewhere" : "",
             format->name, table->by_catalog ? " in a catalog" : "",
             format_duration(table->retention_ms).text);
    return table;
}

static const struct sim_format *any_format(struct sim *sim, bool by_paths) {
    static const struct sim_format *const formats[] = {&sim_delta, &sim_delta, &sim_iceberg,
                                                       &sim_iceberg, &sim_starrocks};
    return formats[sim_below(sim, COUNT_OF(formats) - by_paths)];
}

static void tell_change(struct sim *sim, const struct sim_table *table, const char *what,
                        const struct sim_change *change) {
    static const char *const names[] = {[SIM_APPEND] = "an append",
                                        [SIM_OVERWRITE] = "an overwrite",
                                        [SIM_COMPACT] = "a compaction",
                                        [SIM_RESTORE] = "a restore",
                                        [SIM_ADOPT] = "other tables' files"};
    sim_tell(sim, "%s %s %s%s (+%d -%d); it has %zu version(s)", table->root, what,
             names[change->operation], change->by_sink ? " by its sink" : "",
             sim_count(&change->added), sim_count(&change->removed), table->version_count);
}

static void apply(struct sim *sim, struct sim_table *table, struct sim_change *change) {
    struct sim_set live = sim_without(sim_live(table), &change->removed);
    sim_add_all(&live, &change->added);
    table->format->commit(sim, table, change, &live);
    table->changed_ms = table->versions[table->version_count - 1].begun_ms;
    if (change->operation == SIM_APPEND)
        table->appended_ms = change->drafted ? change->begun_ms : table->changed_ms;
    if (change->by_sink)
        table->sink_ms = table->changed_ms;
    tell_change(sim, table, "commits", change);
}

/* A writer that comes upon a draft puts it into the log first. */
static void finish_draft(struct sim *sim, struct sim_table *table) {
    if (table->stalled && table->waiting.drafted) {
        apply(sim, table, &table->waiting);
        table->stalled = false;
    }
}

static void prepare(struct sim *sim, struct sim_table *table, struct sim_change *change) {
    if (table->format->prepare)
        table->format->prepare(sim, table, change);
}

static struct sim_change begin_write(struct sim *sim, struct sim_table *table,
                                     enum sim_operation operation) {
    finish_draft(sim, table);
    struct sim_change change = {.operation = operation, .begun_ms = sim->now_ms};
    struct sim_set live = sim_live(table);
    SIM_EACH (id, &live)
        if (operation == SIM_COMPACT || (operation == SIM_OVERWRITE && sim_one_in(sim, 2)))
            sim_add(&change.removed, id);
    for (int count = 1 + sim_one_in(sim, 3); count > 0; count--)
        sim_add(&change.added, table->format->write_data(sim, table)->id);
    prepare(sim, table, &change);
    return change;
}

/* A sink only appends, and one write at a time. */
static struct sim_change begin_any_write(struct sim *sim, struct sim_table *table) {
    static const enum sim_operation operations[] = {SIM_APPEND, SIM_APPEND, SIM_OVERWRITE,
                                                    SIM_COMPACT};
    struct sim_change change = begin_write(sim, table, SIM_CHOOSE(sim, operations));
    change.by_sink = table->format->by_paths && change.operation == SIM_APPEND &&
                     !(table->stalled && table->waiting.by_sink) &&
                     sim_one_in(sim, table->sink_ms ? 2 : 4);
    return change;
}

static void write_and_commit(struct sim *sim, struct sim_table *table) {
    struct sim_change change = begin_any_write(sim, table);
    apply(sim, table, &change);
}

void sim_create(struct sim *sim) {
    struct sim_table *table = new_table(sim, any_format(sim, false), false);
    for (unsigned count = 1 + sim_below(sim, 3); table && count > 0; count--)
        write_and_commit(sim, table);
}

void sim_commit(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, is_writable);
    if (table)
        write_and_commit(sim, table);
}

/* A write gives up if its inputs have left the table, or if it has waited too long. */
static bool may_commit(const struct sim *sim, const struct sim_table *table) {
    struct sim_set live = sim_live(table), gone = sim_without(table->waiting.removed, &live);
    SIM_EACH (id, &table->waiting.added)
        if (!sim_awaits_commit(sim, sim->files[id]))
            return false;
    return sim_count(&gone) == 0;
}

static void end_stall(struct sim *sim, struct sim_table *table) {
    struct sim_change *change = &table->waiting;
    if (change->drafted || (may_commit(sim, table) && !sim_one_in(sim, 3))) {
        apply(sim, table, change);
    } else {
        tell_change(sim, table, "aborts", change);
        if (change->prepared && sim_one_in(sim, 2))
            sim_withdraw(sim, change->prepared);
    }
    table->stalled = false;
}

static void resume(struct sim *sim, struct sim_table *table) {
    if (table->format->draft && !table->waiting.drafted && may_commit(sim, table) &&
        sim_one_in(sim, 2)) {
        table->format->draft(sim, table, &table->waiting);
        table->waiting.drafted = true;
        tell_change(sim, table, "leaves a draft of", &table->waiting);
    } else {
        end_stall(sim, table);
    }
}

void sim_stall(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, is_writable);
    if (!table || table->stalled)
        return;
    table->waiting = begin_any_write(sim, table);
    table->stalled = true;
    tell_change(sim, table, "stalls in", &table->waiting);
    if (sim_one_in(sim, 2))
        return;
    write_and_commit(sim, table);
    if (!sim_one_in(sim, 3))
        resume(sim, table);
}

void sim_resume(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, is_stalled);
    if (table)
        resume(sim, table);
}

/* Between Tarn's last look and its delete, only the store's condition can protect the new file. */
void sim_retry(struct sim *sim) {
    struct sim_set leftovers = {0};
    for (int id = 0; id < sim->file_count; id++) {
        const struct sim_file *file = sim->files[id];
        if (file->kind == SIM_DATA && !file->committed && !file->withdrawn &&
            can_restore(file->owner) && !file->owner->stalled)
            sim_add(&leftovers, id);
    }
    int id = sim_pick(sim, &leftovers);
    if (id < 0 || (sim->pass && !sim->bucket.conditional_deletes))
        return;
    struct sim_table *table = sim->files[id]->owner;
    const char *key = sim->files[id]->key;
    sim_withdraw(sim, sim->files[id]);
    table->waiting = (struct sim_change){.operation = SIM_APPEND, .begun_ms = sim->now_ms};
    struct buf longer = {0};
    buf_printf(&longer, "%s, and more", sim->files[id]->content.data);
    sim_add(&table->waiting.added, sim_write(sim, table, SIM_DATA, &longer, "%s", key)->id);
    prepare(sim, table, &table->waiting);
    table->stalled = true;
    sim_tell(sim, "%s is written again, for an append that stalls", key);
}

/* No store can make a check and a delete one step. So a file whose time in the trash is up, or
 * nearly so, can be named only while no pass runs and no reaper relies on an earlier search. */
static bool may_name(const struct sim *sim, const struct sim_file *file) {
    if (file->withdrawn || file->owner->damage.original == file)
        return false;
    if (!file->trashed)
        return sim_in_place(sim, file);
    bool checked = sim->pass || sim->now_ms <= sim->searches_serve_until_ms;
    return !checked || sim->now_ms + 12 * HOUR_MS < file->undo_until_ms;
}

static bool may_name_all(const struct sim *sim, const struct sim_set *files) {
    SIM_EACH (id, files)
        if (!may_name(sim, sim->files[id]))
            return false;
    return true;
}

/* What one of its versions read, or nothing. It prefers one that comes too late. */
static struct sim_set any_version(struct sim *sim, const struct sim_table *table) {
    struct sim_set needed = sim_all_needs(sim), chosen = {0};
    for (int tries = 0; tries < 3; tries++) {
        const struct sim_set *live = &table->versions[sim_below(sim, table->version_count)].live;
        if (sim_count(live) == 0 || !may_name_all(sim, live))
            continue;
        chosen = *live;
        struct sim_set late = sim_without(chosen, &needed);
        if (sim_count(&late) > 0)
            break;
    }
    return chosen;
}

/* A table that Tarn may not list has only the references that Tarn saw before. */
static bool may_borrow(const struct sim_table *table) {
    return can_restore(table) && table->access != SIM_NO_LISTING;
}

void sim_restore(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, may_borrow);
    if (!table)
        return;
    finish_draft(sim, table);
    struct sim_set old = any_version(sim, table), live = sim_live(table);
    struct sim_change change = {.operation = SIM_RESTORE,
                                .added = sim_without(old, &live),
                                .removed = sim_without(live, &old),
                                .begun_ms = sim->now_ms};
    if (sim_count(&change.added) == 0)
        return;
    prepare(sim, table, &change);
    apply(sim, table, &change);
}

/* No search goes into a table's folder, so a table there can use only the files around it. */
static bool can_be_found(const struct sim *sim, const struct sim_table *table,
                         const struct sim_set *files) {
    SIM_EACH (id, files)
        if (table->outer && sim->files[id]->owner != table->outer)
            return false;
    return true;
}

void sim_clone(struct sim *sim) {
    const struct sim_table *source = pick_table(sim, can_restore);
    if (!source)
        return;
    struct sim_set files = sim_one_in(sim, 3) ? sim_live(source) : any_version(sim, source);
    if (sim_count(&files) == 0 || !may_name_all(sim, &files))
        return;
    struct sim_table *table = sim_one_in(sim, 4) ? pick_to_write(sim, may_borrow)
                                                 : new_table(sim, any_format(sim, true), false);
    if (!table || table == source || !can_be_found(sim, table, &files))
        return;
    finish_draft(sim, table);
    struct sim_set live = sim_live(table);
    struct sim_change change = {
        .operation = SIM_ADOPT, .added = sim_without(files, &live), .begun_ms = sim->now_ms};
    if (sim_count(&change.added) == 0)
        return;
    sim_tell(sim, "%s takes a version of %s", table->root, source->root);
    prepare(sim, table, &change);
    apply(sim, table, &change);
}

void sim_tidy(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, is_writable);
    if (!table || !table->format->tidy)
        return;
    finish_draft(sim, table);
    table->format->tidy(sim, table);
}

static int next_to_copy(const struct sim *sim, const struct sim_table *table) {
    SIM_EACH (id, &table->to_copy)
        if ((sim->files[id]->kind != SIM_DATA) == table->metadata_first)
            return id;
    return sim_next(&table->to_copy, 0);
}

static void copy_files(struct sim *sim, struct sim_table *table, int count) {
    for (; count > 0; count--) {
        int id = next_to_copy(sim, table);
        sim_place(sim, sim->files[id]);
        sim_remove(&table->to_copy, id);
    }
    sim_tell(sim, "%s is being copied in, %s first: %d file(s) to come", table->root,
             table->metadata_first ? "metadata" : "data", sim_count(&table->to_copy));
}

static struct sim_table *write_elsewhere(struct sim *sim) {
    int64_t now_ms = sim->now_ms;
    sim->now_ms -= 40 * DAY_MS;
    struct sim_table *table = new_table(sim, any_format(sim, false), true);
    for (unsigned count = 2 + sim_below(sim, 3); table && count > 0; count--) {
        sim->now_ms += sim_below(sim, 9 * DAY_MS);
        write_and_commit(sim, table);
    }
    sim->now_ms = now_ms;
    if (table) {
        table->staging = false;
        table->metadata_first = table->format->by_paths && sim_one_in(sim, 3);
    }
    return table;
}

void sim_copy_in(struct sim *sim) {
    struct sim_table *table = pick_table(sim, is_copied_in);
    if (table || (table = write_elsewhere(sim)))
        copy_files(sim, table, 1 + (int)sim_below(sim, sim_count(&table->to_copy)));
}

void sim_drop(struct sim *sim) {
    struct sim_table *table = pick_to_write(sim, is_writable);
    const struct sim_table *nested = sim_table_at(sim, NESTED_ROOT);
    if (!table || (nested && (table == nested || table == nested->outer)))
        return;
    bool leaves_data = sim_one_in(sim, 3);
    for (int id = 0; id < sim->file_count; id++) {
        struct sim_file *file = sim->files[id];
        if (text_starts_with(file->key, table->root) && sim_in_place(sim, file) &&
            !(leaves_data && (file->kind == SIM_DATA || file->kind == SIM_FOREIGN)))
            sim_withdraw(sim, file);
    }
    table->dropped_ms = ++sim->now_ms;
    sim_tell(sim, "%s is dropped%s", table->root, leaves_data ? ", and its data stays" : "");
}

/* A name with a UUID lies in a folder where no writer of these tables puts its files. */
void sim_add_foreign(struct sim *sim) {
    static const struct {
        const char *start, *end; /* with a UUID between, if there is an end */
    } names[] = {{"README.md", NULL},
                 {"export.csv", NULL},
                 {"part-00000.parquet", NULL},
                 {"data/notes.txt", NULL},
                 {"day=1/000000_0", NULL},
                 {"metadata/schema.sql", NULL},
                 {"checkpoint/offsets/0", NULL},
                 {"_SUCCESS", NULL},
                 {"hive/region=1/part-00000-", ".snappy.parquet"},
                 {"exports/part-00000-", "-c000.csv"}};
    static const char *const outside[] = {"", SIM_LAKE, SIM_LAKE "db/", "raw/"};
    const struct sim_table *table = sim_one_in(sim, 4) ? NULL : sim_any_table(sim);
    const char *folder = table ? table->root : SIM_CHOOSE(sim, outside);
    unsigned choice = sim_below(sim, COUNT_OF(names));
    const char *end = names[choice].end;
    int64_t now_ms = sim->now_ms;
    sim->now_ms -= sim_below(sim, 2) * 400 * DAY_MS + SECOND_MS;
    const struct sim_file *file =
        sim_write(sim, NULL, SIM_FOREIGN, NULL, "%s%s%s%s", folder, names[choice].start,
                  end ? sim_uuid(sim).text : "", end ? end : "");
    sim->now_ms = now_ms;
    sim_tell(sim, "someone puts %s", file->key);
}

/* Any other append drops one file at most, from the metadata log. */
static bool has_just_expired(const struct sim_table *table) {
    const struct sim_version *last = &table->versions[table->version_count - 1];
    struct sim_set dropped = sim_without(last[-1].needs, &last->needs);
    return sim_count(&dropped) > 1;
}

void sim_wind_up(struct sim *sim, struct sim_table *table) {
    if (is_copied_in(table))
        copy_files(sim, table, sim_count(&table->to_copy));
    if (table->stalled)
        end_stall(sim, table);
    /* In a catalog only a later commit proves an expiry, and any of these may be one. */
    unsigned count = table->by_catalog ? 2 : sim_one_in(sim, 2);
    for (unsigned i = 0; i < count || (table->by_catalog && has_just_expired(table)); i++) {
        struct sim_change change = begin_write(sim, table, SIM_APPEND);
        apply(sim, table, &change);
    }
}
