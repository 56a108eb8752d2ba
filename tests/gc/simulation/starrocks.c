/* tests/gc/simulation/starrocks.c: writes StarRocks partitions, with a metadata file for each
 * tablet and version. */
#include "base/mem.h"
#include "base/text.h"
#include "tests/gc/simulation/format.h"
#include "tests/gc/simulation/model.h"
#include "tests/gc/simulation/wire.h"

enum { TABLET_ID = 1, TABLET_VERSION = 2, TABLET_ROWSETS = 4, TABLET_INPUTS = 8, TABLET_TIME = 13 };
enum { ROWSET_ID = 1, ROWSET_SEGMENTS = 3 };
enum { LOG_TABLET = 1, LOG_TXN = 2, LOG_WRITE = 3, WRITE_ROWSET = 1 };

struct starrocks {
    int tablets;
    unsigned txn;                  /* the one that is writing */
    bool leaves_logs;              /* after it has applied them */
    const struct sim_file *newest; /* a metadata file of the newest version */
    const struct sim_file *newest_log;
};

static void add_rowsets(struct buf *out, unsigned field, const struct sim *sim,
                        const struct sim_set *files, int tablet, int tablets) {
    SIM_EACH (id, files) {
        if (id % tablets != tablet)
            continue;
        struct buf rowset = {0};
        sim_pb_number(&rowset, ROWSET_ID, id);
        sim_pb_text(&rowset, ROWSET_SEGMENTS, key_name(sim->files[id]->key));
        sim_pb_message(out, field, &rowset);
    }
}

static void publish(struct sim *sim, struct sim_table *table, const struct sim_set *live,
                    const struct sim_set *inputs) {
    struct starrocks *starrocks = table->state;
    size_t version = table->version_count + 1;
    struct sim_set metadata = {0};
    for (int tablet = 0; tablet < starrocks->tablets; tablet++) {
        struct buf message = {0};
        sim_pb_number(&message, TABLET_ID, tablet + 1);
        sim_pb_number(&message, TABLET_VERSION, version);
        add_rowsets(&message, TABLET_ROWSETS, sim, live, tablet, starrocks->tablets);
        add_rowsets(&message, TABLET_INPUTS, sim, inputs, tablet, starrocks->tablets);
        if (version > 1)
            sim_pb_number(&message, TABLET_TIME, sim->now_ms / SECOND_MS);
        starrocks->newest = sim_write(sim, table, SIM_METADATA, &message,
                                      "%smeta/%016X_%016zX.meta", table->root, tablet + 1, version);
        sim_add(&metadata, starrocks->newest->id);
    }
    sim_add_version(sim, table, live, &metadata);
}

static void create(struct sim *sim, struct sim_table *table) {
    table->own_retention_ms = 30 * MINUTE_MS;
    struct starrocks *starrocks = table->state = xcalloc(1, sizeof *starrocks);
    starrocks->tablets = 1 + (int)sim_below(sim, 2);
    starrocks->txn = 1;
    starrocks->leaves_logs = sim_one_in(sim, 2);
    sim_write(sim, table, SIM_LOG, NULL, "%sSCHEMA_0000000000000009", table->root);
    publish(sim, table, &(struct sim_set){0}, &(struct sim_set){0});
}

static struct sim_file *write_data(struct sim *sim, struct sim_table *table) {
    const struct starrocks *starrocks = table->state;
    return sim_write(sim, table, SIM_DATA, NULL, "%sdata/%016x_%s.dat", table->root, starrocks->txn,
                     sim_uuid(sim).text);
}

static void prepare(struct sim *sim, struct sim_table *table, struct sim_change *change) {
    struct starrocks *starrocks = table->state;
    struct buf rowset = {0}, write = {0}, log = {0};
    SIM_EACH (id, &change->added)
        sim_pb_text(&rowset, ROWSET_SEGMENTS, key_name(sim->files[id]->key));
    sim_pb_message(&write, WRITE_ROWSET, &rowset);
    sim_pb_number(&log, LOG_TABLET, 1);
    sim_pb_number(&log, LOG_TXN, starrocks->txn);
    sim_pb_message(&log, LOG_WRITE, &write);
    change->prepared = sim_write(sim, table, SIM_METADATA, &log, "%slog/%016X_%016X.log",
                                 table->root, 1, starrocks->txn++);
}

static void commit(struct sim *sim, struct sim_table *table, const struct sim_change *change,
                   const struct sim_set *live) {
    struct starrocks *starrocks = table->state;
    publish(sim, table, live, &change->removed);
    change->prepared->committed = true;
    starrocks->newest_log = change->prepared;
    if (!starrocks->leaves_logs && !table->staging)
        sim_withdraw(sim, change->prepared);
}

static void damage(struct sim *sim, struct sim_table *table, bool legible) {
    const struct starrocks *starrocks = table->state;
    if (!legible && table->version_count > 1)
        sim_cut(sim, table, starrocks->newest, 2);
}

/* The newest version may not be visible yet, so the one before it counts as current. A segment that
 * comes back once its metadata has gone, or while it goes, cannot be told from an open write. */
static bool lingers(const struct sim_table *table, const struct sim_file *file) {
    const struct starrocks *starrocks = table->state;
    return !file->committed || file->put_back_later || file == starrocks->newest_log ||
           sim_has(&table->versions[table->version_count - 2].needs, file->id);
}

const struct sim_format sim_starrocks = {.name = "StarRocks",
                                         .trash_ms = DAY_MS,
                                         .create = create,
                                         .write_data = write_data,
                                         .prepare = prepare,
                                         .commit = commit,
                                         .damage = damage,
                                         .lingers = lingers};
