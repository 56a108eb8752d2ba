#include "gc/index/journal.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/index/intervals.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

/* Between two transactions the writer pauses, so that a huge table does not starve the others. */
enum { ROWS_PER_TRANSACTION = 10000, PAUSE_MS = 2 };

struct journal {
    struct db *db;
    int64_t sequence;
    bool restarted;
    uint64_t digest; /* of the reports since the restart */
    struct drop_all {
        int64_t sequence, last, time_ms;
    } * drops;
    size_t drop_count;
};

struct journal *journal_new(void) {
    struct journal *journal = xcalloc(1, sizeof *journal);
    journal->db = db_open_scratch(
        "CREATE TABLE reports (sequence INTEGER PRIMARY KEY, op, " REF_COLUMNS ");"
        "CREATE TABLE versions (version INTEGER PRIMARY KEY, time_ms, replaced_ms, operation);"
        "CREATE TABLE memos (key PRIMARY KEY) WITHOUT ROWID");
    return journal;
}

void journal_free(struct journal *journal) {
    db_close(journal->db, false);
    free(journal->drops);
    free(journal);
}

int journal_check(const struct journal *journal, struct err *err) {
    return db_check(journal->db, err);
}

static void digest(struct journal *journal, const void *bytes, size_t length) {
    journal->digest = XXH3_64bits_withSeed(bytes, length, journal->digest);
}

void journal_restart(struct journal *journal) {
    db_script(journal->db, "DELETE FROM reports; DELETE FROM versions");
    free(journal->drops);
    *journal = (struct journal){.db = journal->db, .restarted = true, .digest = 1};
}

void journal_version(struct journal *journal, const struct format_version *version) {
    const int64_t numbers[] = {version->version, version->time_ms, version->replaced_ms};
    digest(journal, numbers, sizeof numbers);
    if (version->operation)
        digest(journal, version->operation, strlen(version->operation));
    db_run(journal->db, "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?)", "iiit",
           version->version, version->time_ms, version->replaced_ms, version->operation);
}

void journal_ref(struct journal *journal, enum journal_op op, const struct format_ref *ref) {
    const uint64_t numbers[] = {op, ref_hash(ref)};
    digest(journal, numbers, sizeof numbers);
    db_run(journal->db, "INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           "iittiiiiiit", ++journal->sequence, (int64_t)op, ref->name,
           ref->identity ? ref->identity : "", ref->first, ref->last, ref->dropped_ms,
           (int64_t)ref->kind, (int64_t)ref->size, (int64_t)ref->tentative, ref->reason);
}

void journal_drop_all(struct journal *journal, int64_t version, int64_t time_ms) {
    struct drop_all drop = {++journal->sequence, version - 1, time_ms};
    digest(journal, &drop, sizeof drop);
    *ARRAY_ADD(journal->drops, journal->drop_count) = drop;
}

void journal_keep_memo(struct journal *journal, const char *key) {
    db_run(journal->db, "INSERT OR IGNORE INTO memos VALUES (?)", "t", key);
}

/* The writing of one journal into one record. */
struct writer {
    struct journal *journal;
    struct record *record;
    struct work *work;
    bool refused, was_empty;
    uint64_t rows, reports;
    /* The intervals of the name and identity in hand: as they were, and as they become. */
    struct ref_group old, new;
    struct buf identity;
    size_t next_drop;
};

static void begin(struct record *record) {
    db_script(record->db, "BEGIN IMMEDIATE");
    if (record->id == 0)
        record_save(record);
}

static void commit(struct record *record) {
    record_save(record);
    db_script(record->db, "COMMIT");
}

/* Until the last transaction the record has no state or tip, so a kill leads to a fresh read. */
static int count_row(struct writer *writer, struct err *err) {
    if (++writer->rows % ROWS_PER_TRANSACTION != 0)
        return 0;
    commit(writer->record);
    sqlite3_sleep(PAUSE_MS);
    int rc = work_step(writer->work, "recording references", writer->reports,
                       (uint64_t)writer->journal->sequence, err);
    begin(writer->record);
    return rc < 0 ? -1 : record_check(writer->record, err);
}

/* Makes every name in the record come up in the merge, whether it was reported or not. */
static void visit_all(struct journal *journal, struct record *record) {
    sqlite3_stmt *row = db_query(
        record->db, "SELECT DISTINCT name, identity FROM refs WHERE table_id = ?", "i", record->id);
    while (db_next(record->db, row))
        journal_ref(journal, JOURNAL_VISIT,
                    &(struct format_ref){.name = db_text(row, 0), .identity = db_text(row, 1)});
}

static void load_group(struct writer *writer, const struct format_ref *report) {
    struct record *record = writer->record;
    ref_group_clear(&writer->old);
    ref_group_clear(&writer->new);
    buf_add_text(&writer->old.name, report->name);
    buf_truncate(&writer->identity, 0);
    buf_add_text(&writer->identity, report->identity);
    writer->next_drop = 0;
    if (writer->was_empty)
        return;
    sqlite3_stmt *row = db_query(record->db,
                                 "SELECT " REF_COLUMNS
                                 " FROM refs WHERE table_id = ? AND name = ? AND identity = ?",
                                 "itt", record->id, report->name, report->identity);
    while (db_next(record->db, row)) {
        struct format_ref ref = ref_from_row(row, 0);
        ref_group_add(&writer->old, &ref);
        if (writer->refused || (!writer->journal->restarted && ref.first != REF_PROVISIONAL))
            ref_group_add(&writer->new, &ref);
    }
}

static void run_drops_before(struct writer *writer, int64_t sequence) {
    const struct journal *journal = writer->journal;
    for (; !writer->refused && writer->next_drop < journal->drop_count; writer->next_drop++) {
        const struct drop_all *drop = &journal->drops[writer->next_drop];
        if (drop->sequence > sequence)
            break;
        intervals_close(&writer->new, drop->last, drop->time_ms);
    }
}

/* Gives the intervals their name and identity, and returns their sum. */
static uint64_t name_group(const struct writer *writer, struct ref_group *group) {
    uint64_t sum = 0;
    for (size_t i = 0; i < group->count; i++) {
        group->refs[i].name = buf_text(&writer->old.name);
        group->refs[i].identity = buf_text(&writer->identity);
        sum += ref_hash(&group->refs[i]);
    }
    return sum;
}

static int store_group(struct writer *writer, struct err *err) {
    run_drops_before(writer, INT64_MAX);
    if (name_group(writer, &writer->old) != name_group(writer, &writer->new)) {
        for (size_t i = 0; i < writer->old.count; i++)
            record_delete_ref(writer->record, &writer->old.refs[i]);
        for (size_t i = 0; i < writer->new.count; i++)
            record_insert_ref(writer->record, &writer->new.refs[i]);
    }
    return count_row(writer, err);
}

/* In the order of names, so that the index's pages are written one after another. The first row
 * has been fetched. */
static int merge_reports(struct writer *writer, sqlite3_stmt *row, struct err *err) {
    do {
        struct format_ref report = ref_from_row(row, 2);
        bool first = writer->reports++ == 0;
        if (first || !text_equal(report.name, buf_text(&writer->old.name)) ||
            !text_equal(report.identity, buf_text(&writer->identity))) {
            if (!first && store_group(writer, err) < 0)
                return -1;
            load_group(writer, &report);
        }
        run_drops_before(writer, sqlite3_column_int64(row, 0));
        if (writer->refused)
            intervals_add_provisional(&writer->new, &report);
        else
            intervals_report(&writer->new, (enum journal_op)sqlite3_column_int(row, 1), &report);
    } while (db_next(writer->journal->db, row));
    return journal_check(writer->journal, err) < 0 ? -1 : store_group(writer, err);
}

/* Begins the transaction, but only once the reports are sorted. */
static int write_refs(struct writer *writer, struct err *err) {
    struct db *db = writer->journal->db;
    sqlite3_stmt *row = db_query(
        db, "SELECT sequence, op, " REF_COLUMNS " FROM reports ORDER BY name, identity, sequence",
        "");
    bool any = db_next(db, row);
    writer->was_empty = writer->record->numbers.ref_count == 0;
    begin(writer->record);
    int rc = any ? merge_reports(writer, row, err) : journal_check(writer->journal, err);
    db_end(row);
    ref_group_free(&writer->old);
    ref_group_free(&writer->new);
    buf_free(&writer->identity);
    return rc;
}

static int write_versions(struct writer *writer, int64_t first_version, struct err *err) {
    struct record *record = writer->record;
    struct db *db = writer->journal->db;
    db_run(record->db, "DELETE FROM versions WHERE table_id = ? AND version < ?", "ii", record->id,
           writer->journal->restarted ? INT64_MAX : first_version);
    sqlite3_stmt *row = db_query(db, "SELECT * FROM versions", "");
    while (db_next(db, row)) {
        db_run(record->db, "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?)", "iiiit",
               record->id, (int64_t)sqlite3_column_int64(row, 0),
               (int64_t)sqlite3_column_int64(row, 1), (int64_t)sqlite3_column_int64(row, 2),
               db_text_or_null(row, 3));
        if (count_row(writer, err) < 0)
            return -1;
    }
    return journal_check(writer->journal, err);
}

static int forget_memos(struct writer *writer, struct err *err) {
    struct record *record = writer->record;
    struct strings unused = {0};
    sqlite3_stmt *row =
        db_query(record->db, "SELECT key FROM memos WHERE table_id = ?", "i", record->id);
    while (db_next(record->db, row))
        if (!db_number(writer->journal->db, "SELECT 1 FROM memos WHERE key = ?", "t",
                       db_text(row, 0)))
            strings_add(&unused, db_text(row, 0));
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < unused.count; i++) {
        db_run(record->db, "DELETE FROM memos WHERE table_id = ? AND key = ?", "it", record->id,
               unused.items[i]);
        rc = count_row(writer, err);
    }
    strings_free(&unused);
    return rc;
}

static void set_tip(struct record *record, const char *tip) {
    text_assign(&record->tip, tip);
}

static void set_outcome(struct record *record, const struct format_table *table, bool restarted) {
    struct record_numbers *numbers = &record->numbers;
    numbers->version = table->version;
    numbers->first_version = table->first_version;
    numbers->retention_ms = table->retention_ms;
    set_tip(record, table->tip);
    if (table->state.length == 0) {
        numbers->lineage = 0;
        return;
    }
    buf_add(&record->state, table->state.data, table->state.length);
    if (restarted && getentropy(&numbers->lineage, sizeof numbers->lineage) < 0)
        numbers->lineage++;
}

int journal_apply(struct journal *journal, struct record *record, const struct format_table *table,
                  int64_t addresses, struct work *work, struct err *err) {
    struct writer writer = {.journal = journal, .record = record, .work = work};
    int64_t story = journal->restarted ? (int64_t)journal->digest : 0;
    bool same_story = story != 0 && story == record->numbers.story;
    buf_truncate(&record->state, 0);
    set_tip(record, NULL);
    record->numbers.story = 0;

    int rc = 0;
    if (same_story) {
        begin(record);
    } else {
        if (journal->restarted || journal->drop_count > 0 || record->numbers.provisional > 0)
            visit_all(journal, record);
        rc = write_refs(&writer, err) < 0 ? -1 : write_versions(&writer, table->first_version, err);
    }
    if (rc == 0)
        rc = forget_memos(&writer, err);
    if (rc == 0) {
        set_outcome(record, table, journal->restarted && !same_story);
        record->numbers.story = story;
        record->numbers.addresses = addresses;
    }
    commit(record);
    return rc < 0 ? -1 : record_check(record, err);
}

int journal_apply_refused(struct journal *journal, struct record *record, const char *tip,
                          struct work *work, struct err *err) {
    struct writer writer = {.journal = journal, .record = record, .work = work, .refused = true};
    set_tip(record, NULL);
    record->numbers.story = 0;
    int rc = write_refs(&writer, err);
    if (rc == 0)
        set_tip(record, tip);
    commit(record);
    return rc < 0 ? -1 : record_check(record, err);
}
