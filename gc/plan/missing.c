#include "gc/plan/missing.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "gc/plan/judge.h"
#include "table/address.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Each round settles up to MAX_MISSING files. A table that keeps committing is never done. */
enum { MAX_ROUNDS = 8 };

struct lookup {
    struct survey *survey;
    const struct strings *keys;
    bool *absent;
};

static int look_for_file(void *context, size_t index, struct err *err) {
    struct lookup *lookup = context;
    struct survey *survey = lookup->survey;
    /* Some stores fold "//" and "..", and would answer for another key. */
    lookup->absent[index] = address_is_ambiguous(lookup->keys->items[index]);
    if (lookup->absent[index])
        return 0;
    struct object object;
    if (store_head(survey->gc->source->store, survey->terms.work->priority,
                   lookup->keys->items[index], &object, err) < 0) {
        /* Without leave to list the whole bucket, S3 says of a missing key that it is denied. */
        lookup->absent[index] = true;
        return err->code == ERR_NOT_FOUND || err->code == ERR_INVALID || err->code == ERR_DENIED
                   ? 0
                   : -1;
    }
    inventory_add(survey->inventory, &object, 1);
    object_free(&object);
    return 0;
}

static int find_absent(struct survey *survey, const struct strings *keys, struct key_set *absent,
                       struct err *err) {
    struct lookup lookup = {survey, keys, xcalloc(keys->count, sizeof *lookup.absent)};
    int rc = work_each(keys->count, look_for_file, &lookup, err);
    for (size_t i = 0; i < keys->count; i++)
        if (lookup.absent[i])
            key_set_add(absent, keys->items[i]);
    free(lookup.absent);
    return rc;
}

static void keep_only(struct strings *keys, const struct key_set *kept) {
    struct strings all = *keys;
    *keys = (struct strings){0};
    for (size_t i = 0; i < all.count; i++)
        if (key_set_has(kept, all.items[i]))
            strings_add(keys, all.items[i]);
    strings_free(&all);
}

int missing_confirm(struct survey *survey, struct survey_table *table, struct err *err) {
    struct key_set absent = {0};
    int rc = 0;
    for (int round = 0; rc == 0 && table->missing.count > 0 && !absent.tree && round < MAX_ROUNDS;
         round++) {
        rc = find_absent(survey, &table->missing, &absent, err);
        /* A newer version may have dropped the file, and a vacuum taken it. So the table is read
         * once more, and only a file that it still names counts. */
        if (rc == 0 && absent.tree)
            table_read_free(&table->read);
        if (rc == 0)
            rc = judge_table(survey, table, err);
    }
    keep_only(&table->missing, &absent);
    key_set_free(&absent);
    return rc;
}

/* A view must not leave out a file, so it also refuses a table whose file is only in the trash. */
bool missing_refuse(const struct survey *survey, struct survey_table *table) {
    const char *example = NULL;
    for (size_t i = 0; !example && i < table->missing.count; i++)
        if (!key_set_has(&survey->wanted, table->missing.items[i]))
            example = table->missing.items[i];
    bool in_trash = !example && table->missing.count > 0 && survey->terms.keep_classes;
    if (in_trash)
        example = table->missing.items[0];
    if (!example || !survey_understands(table))
        return false;
    table->lacks_files = true;
    struct buf why = {0};
    buf_printf(&why, "%s needs %s, which is missing",
               table->place.format->offers_whole_versions ? "a listed snapshot"
                                                          : "its current version",
               example + strlen(table->place.root));
    if (table->missing_count > 1)
        buf_printf(&why, " (one of %" PRIu64 ")", table->missing_count);
    buf_add_text(&why, in_trash ? "; a vacuum will put it back from the trash" : "");
    table->refused = buf_take(&why);
    return true;
}
