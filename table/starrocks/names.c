#include "table/starrocks/names.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

enum { ID_DIGITS = 16, MOST_IDS = 4 };

static const char upper_digits[] = "0123456789ABCDEF";
static const char lower_digits[] = "0123456789abcdef";
/* One that starts with another comes before it. */
static const char *const data_extensions[] = {".dat",  ".delvec", ".del", ".sst",
                                              ".cols", ".idx",    ".lcrm"};

static bool read_id(const char *text, const char *digits, uint64_t *id) {
    *id = 0;
    for (size_t i = 0; i < ID_DIGITS; i++) {
        if (!text[i] || !strchr(digits, text[i]))
            return false;
        *id = *id << 4 | (uint64_t)hex_digit(text[i]);
    }
    return true;
}

/* The number of ids in a name that is ids joined by '_' and then `extension`; else 0. The first two
 * are signed numbers that are never negative. The others make up a load id, which is any bits. */
static size_t read_ids(const char *name, const char *extension, int64_t ids[2]) {
    for (size_t count = 0; count < MOST_IDS; count++, name++) {
        uint64_t id;
        if (!read_id(name, upper_digits, &id) || (count < 2 && id > INT64_MAX))
            return 0;
        if (count < 2)
            ids[count] = (int64_t)id;
        name += ID_DIGITS;
        if (*name != '_')
            return text_equal(name, extension) ? count + 1 : 0;
    }
    return 0;
}

int64_t lake_txn_of(const char *name) {
    uint64_t id;
    if (read_id(name, lower_digits, &id) && name[ID_DIGITS] == '_' && id <= INT64_MAX)
        return (int64_t)id;
    return LAKE_NO_ID;
}

size_t lake_data_name_length(const char *text) {
    const char *uuid = lake_txn_of(text) == LAKE_NO_ID ? text : text + ID_DIGITS + 1;
    if (!text_starts_with_uuid(uuid))
        return 0;
    const char *rest = uuid + UUID_LENGTH;
    for (size_t i = 0; i < COUNT_OF(data_extensions); i++)
        if (text_starts_with(rest, data_extensions[i]))
            return (size_t)(rest - text) + strlen(data_extensions[i]);
    return 0;
}

static void read_data_name(const char *path, const char *name, struct lake_name *out) {
    int64_t txn = lake_txn_of(name);
    const char *uuid = txn == LAKE_NO_ID ? name : name + ID_DIGITS + 1;
    if (!text_starts_with_uuid(uuid))
        return;
    const char *rest = uuid + UUID_LENGTH;
    bool known = *rest == '_' && text_ends_with(rest, ".vi");
    if (known)
        out->stem_length = (size_t)(rest - path);
    for (size_t i = 0; i < COUNT_OF(data_extensions); i++)
        known |= text_equal(rest, data_extensions[i]);
    if (known) {
        out->kind = LAKE_DATA;
        out->txn = txn;
    }
}

static void read_meta_name(const char *name, struct lake_name *out) {
    int64_t ids[2];
    if (text_ends_with(name, ".lock")) {
        out->kind = LAKE_LOCK;
    } else if (read_ids(name, ".meta", ids) == 2) {
        out->kind = ids[0] != 0 ? LAKE_TABLET : ids[1] == 1 ? LAKE_FIRST_VERSION : LAKE_BUNDLE;
        out->tablet = ids[0] != 0 ? ids[0] : LAKE_NO_ID;
        out->version = ids[1];
    }
}

static void read_log_name(const char *name, struct lake_name *out) {
    int64_t ids[2];
    size_t plain = read_ids(name, ".log", ids);
    if (plain == 2 || plain == MOST_IDS)
        *out = (struct lake_name){LAKE_LOG, ids[0], LAKE_NO_ID, ids[1], 0};
    else if (read_ids(name, ".logs", ids) == 1)
        *out = (struct lake_name){LAKE_COMBINED_LOG, LAKE_NO_ID, LAKE_NO_ID, ids[0], 0};
    else if (read_ids(name, ".slog", ids) == 2)
        *out = (struct lake_name){LAKE_REPLICATION_LOG, ids[0], LAKE_NO_ID, ids[1], 0};
    else if (read_ids(name, ".vlog", ids) == 2)
        *out = (struct lake_name){LAKE_VERSION_LOG, ids[0], ids[1], LAKE_NO_ID, 0};
}

static bool resembles_record(const char *name) {
    static const char *const extensions[] = {".meta", ".log", ".logs", ".slog", ".vlog"};
    uint64_t id;
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_ends_with(name, extensions[i]))
            return read_id(name, upper_digits, &id);
    return false;
}

struct lake_name lake_name_of(const char *path) {
    struct lake_name out = {LAKE_UNKNOWN, LAKE_NO_ID, LAKE_NO_ID, LAKE_NO_ID, 0};
    const char *name = key_name(path);
    bool in_meta = name == text_after(path, "meta/"), in_log = name == text_after(path, "log/");
    if (name == path && text_starts_with(name, "SCHEMA_"))
        out.kind = LAKE_SCHEMA;
    else if (name == text_after(path, "data/"))
        read_data_name(path, name, &out);
    else if (in_meta)
        read_meta_name(name, &out);
    else if (in_log)
        read_log_name(name, &out);
    if (out.kind == LAKE_UNKNOWN && (in_meta || in_log) && resembles_record(name))
        out.kind = LAKE_NEW_FORM;
    return out;
}
