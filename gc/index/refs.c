/* gc/index/refs.c: a record's references. */
#include "base/mem.h"
#include "gc/index/record.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SELECT_REFS "SELECT " REF_COLUMNS " FROM refs WHERE table_id = ?1 "

void ref_group_add(struct ref_group *group, const struct format_ref *ref) {
    if (group->count == group->capacity) {
        group->capacity = group->capacity ? 2 * group->capacity : 4;
        group->refs = xrealloc(group->refs, group->capacity * sizeof *group->refs);
    }
    struct format_ref *copy = &group->refs[group->count++];
    *copy = *ref;
    copy->masked = ref->kind == REF_DATA && ref->identity && *ref->identity;
    copy->name = copy->identity = NULL;
    copy->reason = xstrdup(ref->reason);
}

uint64_t ref_group_data_size(const struct ref_group *group) {
    const struct format_ref *latest = NULL;
    for (size_t i = 0; i < group->count; i++)
        if (group->refs[i].kind == REF_DATA && (!latest || group->refs[i].last > latest->last))
            latest = &group->refs[i];
    return latest ? latest->size : 0;
}

void ref_group_clear(struct ref_group *group) {
    for (size_t i = 0; i < group->count; i++)
        free((char *)group->refs[i].reason);
    group->count = 0;
    buf_truncate(&group->name, 0);
}

void ref_group_free(struct ref_group *group) {
    ref_group_clear(group);
    free(group->refs);
    buf_free(&group->name);
}

uint64_t ref_hash(const struct format_ref *ref) {
    const int64_t numbers[] = {ref->first, ref->last,          ref->dropped_ms,
                               ref->kind,  (int64_t)ref->size, ref->tentative};
    const char *const texts[] = {ref->name, ref->identity, ref->reason};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = XXH3_64bits_withSeed(texts[i], texts[i] ? strlen(texts[i]) : 0, hash);
    return hash;
}

struct format_ref ref_from_row(sqlite3_stmt *row, int column) {
    return (struct format_ref){
        .name = db_text(row, column),
        .identity = db_text(row, column + 1),
        .first = sqlite3_column_int64(row, column + 2),
        .last = sqlite3_column_int64(row, column + 3),
        .dropped_ms = sqlite3_column_int64(row, column + 4),
        .kind = (enum ref_kind)sqlite3_column_int(row, column + 5),
        .size = (uint64_t)sqlite3_column_int64(row, column + 6),
        .tentative = sqlite3_column_int(row, column + 7) != 0,
        .reason = db_text_or_null(row, column + 8),
    };
}

static void add_wrapping(int64_t *sum, int sign, uint64_t hash) {
    *sum = (int64_t)(sign > 0 ? (uint64_t)*sum + hash : (uint64_t)*sum - hash);
}

static void account(struct record *record, const struct format_ref *ref, int sign) {
    struct record_numbers *numbers = &record->numbers;
    uint64_t hash = ref_hash(ref);
    numbers->ref_count += sign;
    add_wrapping(&numbers->ref_sum, sign, hash);
    if (!format_is_under(ref->name, record->root))
        add_wrapping(&numbers->outside_sum, sign, hash);
    if (ref->first == REF_PROVISIONAL)
        numbers->provisional += sign;
    else if (ref->kind == REF_DATA && ref->last == FORMAT_OPEN)
        numbers->open_data += sign;
}

void record_insert_ref(struct record *record, const struct format_ref *ref) {
    db_run(record->db, "INSERT INTO refs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", "ittiiiiiit",
           record->id, ref->name, ref->identity, ref->first, ref->last, ref->dropped_ms,
           (int64_t)ref->kind, (int64_t)ref->size, (int64_t)ref->tentative, ref->reason);
    account(record, ref, 1);
}

void record_delete_ref(struct record *record, const struct format_ref *ref) {
    db_run(record->db,
           "DELETE FROM refs WHERE table_id = ? AND name = ? AND identity = ? AND first = ?",
           "itti", record->id, ref->name, ref->identity, ref->first);
    account(record, ref, -1);
}

void record_prune(struct record *record, const struct strings *names) {
    struct db *db = record->db;
    if (names->count == 0)
        return;
    db_script(db, "BEGIN IMMEDIATE");
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        sqlite3_stmt *row = db_query(db, SELECT_REFS "AND name = ?2", "it", record->id, name);
        while (db_next(db, row)) {
            struct format_ref ref = ref_from_row(row, 0);
            account(record, &ref, -1);
        }
        db_run(db, "DELETE FROM refs WHERE table_id = ? AND name = ?", "it", record->id, name);
    }
    record->numbers.story = 0;
    record_save(record);
    db_script(db, "COMMIT");
}

void record_refs_of(struct record *record, const char *name, struct ref_group *out) {
    ref_group_clear(out);
    buf_add_text(&out->name, name);
    sqlite3_stmt *row = db_query(record->db, SELECT_REFS "AND name = ?2", "it", record->id, name);
    while (db_next(record->db, row)) {
        struct format_ref ref = ref_from_row(row, 0);
        ref_group_add(out, &ref);
    }
}

void ref_cursor_open(struct ref_cursor *cursor, struct record *record, enum ref_range range,
                     const char *prefix) {
    *cursor = (struct ref_cursor){.record = record, .range = range};
    struct db *db = record->db;
    if (range == REFS_ALL) {
        cursor->query = db_query(db, SELECT_REFS "ORDER BY name", "i", record->id);
    } else if (range == REFS_OUTSIDE) {
        cursor->end = db_prefix_end(record->root);
        cursor->query = db_query(
            db, SELECT_REFS "AND name < ?2 UNION ALL " SELECT_REFS "AND name >= ?3 ORDER BY name",
            "itt", record->id, record->root, cursor->end);
    } else {
        cursor->end = db_prefix_end(prefix);
        cursor->query = db_query(db, SELECT_REFS "AND name >= ?2 AND name < ?3 ORDER BY name",
                                 "itt", record->id, prefix, cursor->end);
    }
    cursor->has_row = db_next(db, cursor->query);
}

static void check_sum(const struct ref_cursor *cursor) {
    const struct record_numbers *numbers = &cursor->record->numbers;
    int64_t expected = cursor->range == REFS_ALL ? numbers->ref_sum : numbers->outside_sum;
    if (cursor->range != REFS_UNDER && cursor->sum != (uint64_t)expected)
        db_set_damaged(cursor->record->db, "a table's references fail their checksum");
}

bool ref_cursor_next(struct ref_cursor *cursor) {
    struct ref_group *group = &cursor->group;
    struct db *db = cursor->record->db;
    ref_group_clear(group);
    if (!cursor->has_row) {
        check_sum(cursor);
        return false;
    }
    buf_add_text(&group->name, db_text(cursor->query, 0));
    int order = 0;
    while (cursor->has_row && order == 0) {
        struct format_ref ref = ref_from_row(cursor->query, 0);
        cursor->sum += ref_hash(&ref);
        ref_group_add(group, &ref);
        cursor->has_row = db_next(db, cursor->query);
        if (cursor->has_row)
            order = strcmp(db_text(cursor->query, 0), buf_text(&group->name));
    }
    if (order < 0)
        db_set_damaged(db, "a table's references are out of order");
    return true;
}

void ref_cursor_close(struct ref_cursor *cursor) {
    db_end(cursor->query);
    ref_group_free(&cursor->group);
    free(cursor->end);
}

bool ref_group_is_data_of(const struct ref_group *refs, int64_t version) {
    for (size_t i = 0; i < refs->count; i++) {
        const struct format_ref *ref = &refs->refs[i];
        if (!ref->tentative && ref->kind == REF_DATA && ref->first >= 0 && ref->first <= version &&
            version <= ref->last)
            return true;
    }
    return false;
}
