#include "fs/write/keys.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

static const char DIGITS[] = "0123456789";
static const char DELTA_LOG[] = "_delta_log/";
static const char ICEBERG_METADATA[] = "metadata/";

enum { DELTA_VERSION_DIGITS = 20, UUID_LENGTH = 36 };

static bool folder_starts_at(const char *key, size_t at, const char *folder) {
    return (at == 0 || key[at - 1] == '/') && text_starts_with(key + at, folder);
}

static bool directly_in(const char *key, const char *folder) {
    size_t end = (size_t)(key_name(key) - key);
    return end >= strlen(folder) && folder_starts_at(key, end - strlen(folder), folder);
}

/* Where the innermost `_delta_log/` starts, or NULL. */
static const char *find_delta_log(const char *key) {
    const char *found = NULL;
    for (const char *at = strstr(key, DELTA_LOG); at; at = strstr(at + 1, DELTA_LOG))
        if (folder_starts_at(key, (size_t)(at - key), DELTA_LOG))
            found = at;
    return found;
}

static bool is_delta_commit(const char *key) {
    const char *name = key_name(key);
    return directly_in(key, DELTA_LOG) && strspn(name, DIGITS) == DELTA_VERSION_DIGITS &&
           text_equal(name + DELTA_VERSION_DIGITS, ".json");
}

static bool is_iceberg_commit(const char *key) {
    const char *number = text_after(key_name(key), "v");
    if (!number || !directly_in(key, ICEBERG_METADATA))
        return false;
    const char *rest = number + strspn(number, DIGITS);
    return rest > number &&
           (text_equal(rest, ".metadata.json") || text_equal(rest, ".gz.metadata.json"));
}

bool key_is_commit(const char *key) {
    return is_delta_commit(key) || is_iceberg_commit(key);
}

enum seal key_seal(const char *key, size_t *root_length) {
    static const struct {
        const char *folder, *ending;
        enum seal seal;
    } LOGS[] = {
        {ICEBERG_METADATA, ".metadata.json", SEAL_ICEBERG},
        {ICEBERG_METADATA, ".metadata.json.gz", SEAL_ALL},
        {"meta/", ".meta", SEAL_ALL},
        {"_spark_metadata/", "", SEAL_ALL},
    };
    const char *name = key_name(key);
    *root_length = (size_t)(name - key);
    if (text_equal(name, "_SUCCESS") || text_equal(name, "_last_checkpoint"))
        return SEAL_ALL;
    if (is_delta_commit(key)) {
        *root_length -= strlen(DELTA_LOG);
        return SEAL_DELTA;
    }
    for (size_t i = 0; *name && i < COUNT_OF(LOGS); i++) {
        if (directly_in(key, LOGS[i].folder) && text_ends_with(name, LOGS[i].ending)) {
            *root_length -= strlen(LOGS[i].folder);
            return LOGS[i].seal;
        }
    }
    return SEAL_NONE;
}

bool key_in_log(const char *key) {
    return find_delta_log(key) || is_iceberg_commit(key);
}

static bool is_hadoop_draft(const char *name) {
    size_t length = strlen(name);
    size_t tail = 1 + UUID_LENGTH + strlen(".tmp");
    return length > 1 + tail && name[0] == '.' && text_ends_with(name, ".tmp") &&
           name[length - tail] == '.' && text_starts_with_uuid(name + length - tail + 1);
}

bool name_is_unique_data(const char *name) {
    static const char *const ENDINGS[] = {".parquet", ".orc", ".avro", ".bin", ".puffin", ".dat"};
    bool is_data = false;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        is_data |= text_ends_with(name, ENDINGS[i]);
    return is_data && text_holds_uuid(name);
}

bool key_stays_local(const char *key) {
    return find_delta_log(key) && (key[key_final_length(key)] || is_hadoop_draft(key_name(key)));
}

size_t key_final_length(const char *key) {
    const char *name = key_name(key);
    const char *mark = strrchr(name, '#');
    bool numbered = mark && mark > name && mark[1] && !mark[1 + strspn(mark + 1, DIGITS)];
    return numbered ? (size_t)(mark - key) : strlen(key);
}

size_t key_table_length(const char *key) {
    if (is_iceberg_commit(key))
        return key_folder_length(key) - strlen(ICEBERG_METADATA);
    const char *log = find_delta_log(key);
    return log ? (size_t)(log - key) : key_folder_length(key);
}
