#include "table/iceberg/layout.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/names.h"

#include <stdlib.h>
#include <string.h>

#define DATA_FOLDER "data/"
#define FOUR "????"
#define UUID FOUR FOUR "-" FOUR "-" FOUR "-" FOUR "-" FOUR FOUR FOUR
#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

/* Each of these lists of patterns ends with NULL. Plain Spark and Flink output has a UUID too, but
 * starts with "part-". */
static const char *const data_stems[] = {
    FIVE_DIGITS "*-[0-9]*" UUID "*",                 /* the Java library, pyiceberg */
    "[0-9]*_[0-9]*_" FIVE_DIGITS "_*[-_]" UUID ".*", /* Trino and Athena, after a query's id */
    UUID "[-_.]*",                                   /* DuckDB, BigQuery */
    "data-" UUID "[-.]*",
    "delete-" UUID "[-.]*",
    NULL};
static const char *const metadata_names[] = {"*.avro",
                                             "*.stats",
                                             "*.puffin",
                                             "partition-stats-*.parquet",
                                             "partition-stats-*.orc",
                                             "[0-9]*.metadata.json",
                                             "[0-9]*.metadata.json.gz",
                                             NULL};

/* Writers add no space or bracket, as a copy made by hand has. */
static bool is_machine_made(const char *name) {
    static const char letters[] =
        "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.";
    return text_holds_uuid(name) && !name[strspn(name, letters)];
}

/* What follows a folder of `length` characters from `letters`, or NULL. */
static const char *after_folder(const char *path, const char *letters, size_t length) {
    return path && strspn(path, letters) == length && path[length] == '/' ? path + length + 1
                                                                          : NULL;
}

/* What follows the hash of the object-storage layout, if the path starts with one. That is 20 bits
 * in four parts, of which the last may begin the file's name. Older releases wrote 32 bits as one
 * folder, in hexadecimal or in Base64. */
static const char *after_hash(const char *path) {
    static const char base64[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
    const char *rest = after_folder(after_folder(after_folder(path, "01", 4), "01", 4), "01", 4);
    if (rest)
        return after_folder(rest, "01", 8) ? after_folder(rest, "01", 8) : rest;
    rest = after_folder(path, base64, 6);
    if (!rest || !strchr("AQgw", path[5]))
        rest = after_folder(path, "0123456789abcdef", 8);
    return rest ? rest : path;
}

/* Newer writers escape the field's name as they do its value. */
static bool is_partition_folder(const struct iceberg_layout *layout, const char *folder) {
    size_t length = strcspn(folder, "=/");
    if (folder[length] != '=')
        return false;
    char *field = xstrndup(folder, length + 1);
    bool known = strings_contain(&layout->fields, field);
    for (char *plus = field; (plus = strchr(plus, '+'));)
        *plus = ' ';
    known = known || (percent_decode(field) && strings_contain(&layout->fields, field));
    free(field);
    return known;
}

static bool holds_data(const struct iceberg_layout *layout, const char *folder, const char *path) {
    const char *rest = text_after(path, folder);
    if (rest && layout->hashed)
        rest = after_hash(rest);
    while (rest && strchr(rest, '/'))
        rest = is_partition_folder(layout, rest) ? strchr(rest, '/') + 1 : NULL;
    return rest != NULL;
}

static bool is_in_data_folder(const struct iceberg_layout *layout, const char *path) {
    bool found = holds_data(layout, DATA_FOLDER, path);
    for (size_t i = 0; !found && i < layout->data_folders.count; i++)
        found = holds_data(layout, layout->data_folders.items[i], path);
    return found;
}

static bool is_in_metadata_folder(const struct iceberg_layout *layout, const char *path) {
    bool found = text_after(path, ICEBERG_FOLDER) == key_name(path);
    for (size_t i = 0; !found && i < layout->metadata_folders.count; i++)
        found = text_after(path, layout->metadata_folders.items[i]) == key_name(path);
    return found;
}

struct name_verdict iceberg_layout_judge(const struct iceberg_layout *layout, const char *path) {
    const char *name = key_name(path);
    bool among_metadata = is_in_metadata_folder(layout, path);
    bool among_data = is_in_data_folder(layout, path);
    enum key_role role = among_metadata ? iceberg_log_role(path) : KEY_OTHER;
    if (role == KEY_POINTER)
        return (struct name_verdict){.kind = NAME_METADATA};
    if (among_metadata && text_starts_with(name, "dremio-partitionStats"))
        return (struct name_verdict){
            .kind = NAME_METADATA, .reason = "Dremio finds it by its name, and removes it itself"};
    if (iceberg_is_hidden(path, &layout->fields))
        return (struct name_verdict){.kind = NAME_HIDDEN};

    for (size_t i = 0; i < layout->shared_folders.count; i++)
        if (text_starts_with(path, layout->shared_folders.items[i]))
            return (struct name_verdict){
                .kind = NAME_UNPROVEN,
                .reason = "another table writes to its folder too, and may yet commit it"};

    struct name_verdict verdict = {.kind = NAME_FOREIGN, .goes_as = REF_DATA};
    if (among_metadata)
        verdict.goes_as = role >= KEY_VERSION ? REF_METADATA : REF_MANIFEST;
    bool fits =
        (among_metadata && name_matches(name, metadata_names)) ||
        (among_data && name_matches(name, data_stems) && name_matches(name, iceberg_data_names));
    if (fits && is_machine_made(name))
        verdict.kind = NAME_ORDINARY;
    else if (among_metadata || among_data)
        verdict.reason = "no version references it, and Iceberg's writers make no such name";
    else
        verdict.reason = "no version references it, and the table puts no files in its folder";
    return verdict;
}

void iceberg_layout_free(struct iceberg_layout *layout) {
    strings_free(&layout->fields);
    strings_free(&layout->data_folders);
    strings_free(&layout->metadata_folders);
    strings_free(&layout->shared_folders);
}
