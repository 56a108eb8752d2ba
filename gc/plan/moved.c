#include "gc/plan/moved.h"

#include "base/mem.h"
#include "gc/plan/judge.h"

#include <stdlib.h>
#include <string.h>

static const struct format_table *read_of(const struct survey_table *table) {
    return &table->read.table;
}

/* The folders of one table come together, the newest first. */
static int by_identity(const void *a, const void *b) {
    const struct format_table *left = read_of(*(struct survey_table *const *)a);
    const struct format_table *right = read_of(*(struct survey_table *const *)b);
    int order = strcmp(left->identity, right->identity);
    return order ? order : (left->version < right->version) - (left->version > right->version);
}

/* A replica has versions in common with its source, and a fork has an entry in a catalog. */
static bool came_before(const struct survey_table *table, const struct survey_table *newest) {
    return survey_understands(newest) && read_of(table)->entries.count == 0 &&
           read_of(table)->unread == UNREAD_NONE &&
           read_of(table)->version < read_of(newest)->first_version;
}

void moved_find(struct survey *survey) {
    struct survey_table **tables = xcalloc(survey->table_count + 1, sizeof(struct survey_table *));
    size_t count = 0;
    for (size_t i = 0; i < survey->table_count; i++)
        if (survey->tables[i].role == ROLE_OWNER && read_of(&survey->tables[i])->identity)
            tables[count++] = &survey->tables[i];
    qsort(tables, count, sizeof(struct survey_table *), by_identity);
    for (size_t i = 1, newest = 0; i < count; i++) {
        if (strcmp(read_of(tables[i])->identity, read_of(tables[newest])->identity) != 0) {
            newest = i;
        } else if (came_before(tables[i], tables[newest])) {
            tables[i]->successor = tables[newest];
            free(tables[i]->refused);
            tables[i]->refused = xasprintf("it is an earlier folder of the table %s",
                                           rules_table_name(tables[newest]->place.root));
        }
    }
    free(tables);
}

struct verdict moved_judge(const struct survey_table *successor, struct record *record,
                           const struct object *object) {
    struct ref_group refs = {0};
    if (survey_understands(successor))
        record_refs_of(record, object->key, &refs);
    struct verdict verdict =
        classify(&successor->facts, &(struct file_facts){.mtime_ms = object->mtime_ms,
                                                         .refs = refs.refs,
                                                         .ref_count = refs.count});
    ref_group_free(&refs);
    verdict.reason = NULL; /* it may have been a reference's */
    return verdict.needed ? verdict : judge_off_limits(object);
}
