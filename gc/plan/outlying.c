#include "gc/plan/outlying.h"

#include "base/text.h"
#include "gc/model/reserved.h"

static bool is_live(const struct ref_group *refs) {
    for (size_t i = 0; i < refs->count; i++)
        if (classify_is_live(&refs->refs[i]))
            return true;
    return false;
}

static void count_table(struct survey *survey, struct survey_table *table, struct record *record) {
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_OUTSIDE, NULL);
    while (ref_cursor_next(&cursor)) {
        const char *key = buf_text(&cursor.group.name);
        struct object object;
        bool in_scope =
            text_starts_with(key, survey->terms.scope ? survey->terms.scope : survey->prefix);
        if (!in_scope || !is_live(&cursor.group) || survey_table_of(survey, key) ||
            reserved_folder_in(key) || !inventory_find(survey->inventory, key, &object))
            continue;
        if (key_set_add(&survey->outlying, key))
            tally_add(&table->report.classes[CLASS_LIVE], (struct gc_tally){1, object.size});
        object_free(&object);
    }
    ref_cursor_close(&cursor);
}

int outlying_count(struct survey *survey, struct err *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < survey->table_count; i++) {
        struct survey_table *table = &survey->tables[i];
        if (!survey_understands(table) || table->read.numbers.outside_sum == 0)
            continue;
        struct record record;
        rc = gc_open_record(survey->gc, &table->place, survey->terms.work, &record, err);
        if (rc == 0) {
            count_table(survey, table, &record);
            rc = record_check(&record, err);
        }
        record_close(&record);
    }
    return rc;
}
