/* Formats that Tarn names and never reads. One marker protects the whole tree under its root. */
#include "table/format.h"

#include "base/text.h"

#include <string.h>

/* Whether the key is ROOT/`stem`<digits>, where the stem spans one folder. */
static bool is_numbered(const char *key, const char *stem, size_t *root_length) {
    *root_length = key_parent_length(key, key_folder_length(key));
    const char *digits = text_after(key + *root_length, stem);
    return digits && *digits && digits[strspn(digits, "0123456789")] == '\0';
}

/* The outermost one counts: Hudi's metadata table has a .hoodie of its own, inside the first. */
static bool recognise_hudi(const char *key, size_t *root_length) {
    return key_anywhere_in(key, ".hoodie/", root_length);
}

static bool recognise_paimon(const char *key, size_t *root_length) {
    size_t root;
    if (!is_numbered(key, "schema/schema-", &root) &&
        !is_numbered(key, "snapshot/snapshot-", &root))
        return false;
    /* A branch has schemas and snapshots of its own, and is part of its table. */
    size_t above = key_parent_length(key, key_parent_length(key, root));
    *root_length = text_starts_with(key + above, "branch/branch-") ? above : root;
    return true;
}

static bool recognise_lance(const char *key, size_t *root_length) {
    return text_ends_with(key, ".manifest") && key_directly_in(key, "_versions/", root_length);
}

/* DuckLake keeps its metadata in a database, so only its data files show where a table is. */
static bool recognise_ducklake(const char *key, size_t *root_length) {
    const char *name = key_name(key);
    if (!text_starts_with(name, "ducklake-") ||
        !(text_ends_with(name, ".parquet") || text_ends_with(name, ".puffin")))
        return false;
    size_t root = key_folder_length(key);
    for (size_t above = key_parent_length(key, root); memchr(key + above, '=', root - above);
         above = key_parent_length(key, root))
        root = above;
    *root_length = root;
    return true;
}

const struct format format_hudi = {
    .name = "hudi",
    .recognise = recognise_hudi,
    .markers = (const char *const[]){".hoodie/", NULL},
    .data_folders = (const char *const[]){"*=*/", "[0-9]*/", NULL},
};

const struct format format_paimon = {
    .name = "paimon",
    .recognise = recognise_paimon,
    .markers = (const char *const[]){"schema/schema-", "snapshot/snapshot-", NULL},
    .data_folders = (const char *const[]){"*=*/", "bucket-*/", "manifest/", NULL},
};

const struct format format_lance = {
    .name = "lance",
    .recognise = recognise_lance,
    .markers = (const char *const[]){"_versions/", NULL},
    .data_folders = (const char *const[]){"data/", "_*/", NULL},
    .data_names = (const char *const[]){"*.lance", NULL},
};

const struct format format_ducklake = {
    .name = "ducklake",
    .recognise = recognise_ducklake,
    .markers = (const char *const[]){"ducklake-", NULL},
    .data_folders = (const char *const[]){"*=*/", NULL},
};
