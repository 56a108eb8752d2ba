#include "table/delta/names.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/format.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_PREFIX_LENGTH = 2 };

#define DATA_FOLDER "data/"
#define CHANGES_FOLDER "_change_data/"

/* `name` is one component of a path, followed by the rest of it. */
static bool is_hidden_name(const struct delta_settings *settings, const char *name) {
    if ((*name != '.' && *name != '_') || text_starts_with(name, "_change_data") ||
        text_starts_with(name, "_delta_index"))
        return false;
    for (size_t i = 0; i < settings->partition_columns.count; i++) {
        const char *rest = text_after(name, settings->partition_columns.items[i]);
        if (rest && *rest == '=' && rest < strchrnul(name, '/'))
            return false;
    }
    return true;
}

const char *delta_why_hidden(const struct delta_settings *settings, const char *path) {
    for (const char *name = path;; name++) {
        const char *rest = text_after(name, "metadata");
        /* At the root it may be left from a time when UniForm was on, and still be in use. */
        if (rest && ((*rest == '/' && name == path) ||
                     ((*rest == '/' || !*rest) && delta_settings_mirror(settings, "iceberg"))))
            return "UniForm keeps Iceberg metadata under this name";
        if (is_hidden_name(settings, name))
            return "Delta hides names that start with '.' or '_'";
        name = strchr(name, '/');
        if (!name)
            return NULL;
    }
}

/* Trino's names are the id of a query, which starts with its date and time, and then a UUID. */
static bool is_trino_name(const char *name) {
    const char *rest = name;
    for (const char *shape = "00000000_000000_"; *shape; shape++, rest++)
        if (*shape == '0' ? !isdigit((unsigned char)*rest) : *rest != *shape)
            return false;
    size_t length = strlen(rest);
    return !strchr(rest, '.') && length > UUID_LENGTH &&
           text_holds_uuid(rest + length - UUID_LENGTH);
}

static bool is_data_name(const char *name) {
    return (text_ends_with(name, ".parquet") && text_holds_uuid(name)) || is_trino_name(name);
}

static bool is_vector_name(const char *name) {
    const char *uuid = text_after(name, "deletion_vector_");
    return uuid && strlen(uuid) == UUID_LENGTH + strlen(".bin") && text_ends_with(uuid, ".bin") &&
           text_holds_uuid(uuid);
}

static bool maps_columns(const struct delta_settings *settings) {
    const char *mode = settings->properties[PROPERTY_COLUMN_MAPPING];
    return mode && strcasecmp(mode, "none") != 0;
}

static bool has_random_prefixes(const struct delta_settings *settings) {
    const char *asked = settings->properties[PROPERTY_RANDOM_PREFIXES];
    return maps_columns(settings) || (asked && strcasecmp(asked, "true") == 0);
}

/* Whether the file lies in one folder, whose name could be a random prefix. */
static bool in_random_prefix(const struct delta_settings *settings, const char *path) {
    const char *stated = settings->properties[PROPERTY_PREFIX_LENGTH];
    int64_t wanted = DEFAULT_PREFIX_LENGTH, length = 0;
    if (stated && !text_to_int64(stated, strlen(stated), &wanted))
        return false;
    while (isalnum((unsigned char)path[length]))
        length++;
    return length == wanted && path[length] == '/' && key_name(path) == path + length + 1;
}

/* Under column mapping some writers name the folder by the column's physical name, col-UUID. */
static bool is_folder_of(const struct delta_settings *settings, const char *folder,
                         const char *column) {
    size_t length = strcspn(folder, "=/");
    if (folder[length] != '=')
        return false;
    char *name = xstrndup(folder, length);
    bool same =
        text_equal(name, column) ||
        (maps_columns(settings) && text_starts_with(name, "col-") && text_holds_uuid(name)) ||
        (percent_decode(name) && text_equal(name, column));
    free(name);
    return same;
}

/* The root is the one partition of a table that has no partition columns. */
static bool in_partition(const struct delta_settings *settings, const char *path) {
    for (size_t i = 0; i < settings->partition_columns.count; i++) {
        const char *end = strchr(path, '/');
        if (!end || !is_folder_of(settings, path, settings->partition_columns.items[i]))
            return false;
        path = end + 1;
    }
    return !strchr(path, '/');
}

static bool in_data_place(const struct delta_settings *settings, const char *path) {
    if (text_starts_with(path, CHANGES_FOLDER))
        path += strlen(CHANGES_FOLDER);
    return in_partition(settings, path) ||
           (has_random_prefixes(settings) && in_random_prefix(settings, path));
}

static bool in_vector_place(const struct delta_settings *settings, const char *path) {
    bool prefixed =
        has_random_prefixes(settings) || strings_contain(&settings->features, "deletionVectors");
    return !strchr(path, '/') || (prefixed && in_random_prefix(settings, path));
}

const char *delta_why_foreign(const struct delta_settings *settings, const char *path) {
    const char *name = key_name(path);
    bool vector = is_vector_name(name);
    if (!vector && !is_data_name(name))
        return "no version references it, and no Delta writer gives a file such a name";
    bool (*in_place)(const struct delta_settings *, const char *) =
        vector ? in_vector_place : in_data_place;
    const char *below = settings->uses_data_folder ? text_after(path, DATA_FOLDER) : NULL;
    if (in_place(settings, path) || (below && in_place(settings, below)))
        return NULL;
    return "no version references it, and the table does not put such files in that folder";
}

void delta_note_layout(struct delta_settings *settings, const char *path) {
    settings->uses_data_folder |=
        text_starts_with(path, DATA_FOLDER) && is_data_name(key_name(path));
}
