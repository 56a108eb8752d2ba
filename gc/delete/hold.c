#include "gc/delete/hold.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "gc/model/reserved.h"

#include <stdlib.h>
#include <string.h>

enum { ID_DIGITS = 8 };

int hold_place(const struct deleter *deleter, const char *table, int64_t duration_ms,
               struct err *err) {
    char id[ID_DIGITS + 1];
    hex_random(id, ID_DIGITS);
    int64_t until_ms = deleter_expiry_ms(deleter, duration_ms);
    char *key = reserved_key(table, id, (struct reserved_object){RESERVED_HOLD, until_ms});
    char *note = xasprintf("Tarn deletes nothing in this table until %s.\n"
                           "Remove this object to lift the hold.\n",
                           format_time(until_ms).text);
    int rc = deleter_put(deleter, STORE_AHEAD, key, note, err);
    if (rc < 0)
        err_prefix(err, "cannot leave a hold, so nothing was restored there");
    free(note);
    free(key);
    return rc;
}

int hold_place_for_loss(const struct deleter *deleter, const char *table, const char *loss,
                        char **key, struct err *err) {
    char id[ID_DIGITS + 1];
    hex_random(id, ID_DIGITS);
    *key = xasprintf("%s" RESERVED_LOSS_HOLDS "%s", table, id);
    char *note = xasprintf("Tarn deletes nothing in this table: %s.\n"
                           "Remove this object to lift the hold.\n",
                           loss);
    int rc = deleter_put(deleter, STORE_AHEAD, *key, note, err);
    free(note);
    return rc;
}

struct search {
    size_t root_length;
    int64_t until_ms;
};

static int note_holds(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct search *search = context;
    for (size_t i = 0; i < page->count; i++) {
        struct reserved_object reserved =
            reserved_parse(page->objects[i].key + search->root_length);
        if (reserved.kind == RESERVED_HOLD && reserved.expires_ms > search->until_ms)
            search->until_ms = reserved.expires_ms;
    }
    return 0;
}

int hold_find(const struct deleter *deleter, const char *table, int64_t *until_ms,
              struct err *err) {
    struct search search = {strlen(table), GC_UNSET};
    char *prefix = xasprintf("%s" RESERVED_HOLDS, table);
    int rc = store_list(deleter->store, STORE_AHEAD, prefix, false, NULL, note_holds, &search, err);
    free(prefix);
    *until_ms = search.until_ms > earlier_clock_ms(deleter->clock, deleter->store) ? search.until_ms
                                                                                   : GC_UNSET;
    return rc;
}
