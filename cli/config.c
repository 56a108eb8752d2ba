#include "cli/config.h"

#include "base/ini.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/sections.h"
#include "cli/values.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct reader {
    struct assignments *list;
    char *folder;  /* of the file */
    char *section; /* the table or prefix of the current heading; NULL for settings of the whole */
};

static const char *const section_keys[] = {
    "retain", "orphan-age", "keep-versions",        "exclude",
    "trash",  "reclaim",    "trust-newest-metadata"};

/* "." and ".." would never match a key, and a wildcard would not do what it seems to. */
static bool is_plain_path(const char *path) {
    char *wrapped = xasprintf("/%s/", text_starts_with(path, "./") ? path + 2 : path);
    bool plain = !strstr(wrapped, "/../") && !strstr(wrapped, "/./") && !strchr(path, '*') &&
                 strcmp(wrapped, "//") != 0;
    free(wrapped);
    return plain;
}

/* [PATH], [table PATH] or [prefix PATH], where the path may be in quotes; [tarn] is the whole. */
static int read_heading(struct reader *reader, const char *heading, struct err *err) {
    free(reader->section);
    reader->section = NULL;
    if (strcasecmp(heading, "tarn") == 0)
        return 0;
    const char *path = heading;
    if (strncasecmp(path, "table ", 6) == 0 || strncasecmp(path, "prefix ", 7) == 0)
        path = strchr(path, ' ');
    reader->section = text_unquoted(path + strspn(path, " \t"));
    if (!is_plain_path(reader->section))
        return err_set(err, ERR_USAGE,
                       "the section [%s] must name one table or prefix, with no '.', '..' or '*'",
                       heading);
    return 0;
}

static int read_section_key(struct reader *reader, const char *name, const char *value,
                            struct err *err) {
    if (strcmp(name, "reap") == 0) {
        enum reap_mode mode;
        if (set_reap_mode(&mode, value, err) < 0)
            return err_prefix(err, "%s", name);
        name = "exclude";
        value = mode == REAP_ON ? "false" : "true";
    }
    const char *nearest = section_keys[0];
    for (size_t i = 1; i < COUNT_OF(section_keys); i++)
        if (edit_distance(name, section_keys[i]) < edit_distance(name, nearest))
            nearest = section_keys[i];
    if (strcmp(name, nearest) != 0 && option_find(name))
        return err_set(
            err, ERR_USAGE,
            "'%s' cannot be set for one table; put it before the first section, or under [tarn]",
            name);
    if (strcmp(name, nearest) != 0)
        return err_set(err, ERR_USAGE, "unknown key '%s'; the nearest is '%s'", name, nearest);
    if (section_set(&(struct gc_override){0}, name, value, err) < 0)
        return err_prefix(err, "%s", name);
    assignments_add(reader->list, name, value, reader->section, LAYER_FILE);
    return 0;
}

static int read_key(struct reader *reader, const char *name, const char *value, struct err *err) {
    const struct option *option = option_find(name);
    if (strcmp(name, "exclude") == 0)
        return err_set(err, ERR_USAGE,
                       "'exclude' belongs in a section that names a table or prefix");
    if (!option)
        return err_set(err, ERR_USAGE, "unknown key '%s'; the nearest is '%s'", name,
                       option_nearest(name, GROUP_SETTINGS));
    if (!(option->groups & GROUP_SETTINGS))
        return err_set(err, ERR_USAGE, "'%s' belongs on the command line", name);
    if (assign(reader->list, option, value, NULL, LAYER_FILE, reader->folder, err) < 0)
        return err_prefix(err, "%s", name);
    return 0;
}

static int read_entry(void *context, const struct ini_entry *entry, struct err *err) {
    struct reader *reader = context;
    if (!entry->key)
        return read_heading(reader, entry->section, err);
    const char *key = entry->key + strspn(entry->key, "-");
    char *name = option_name_normalise(key, strlen(key));
    int rc = (reader->section ? read_section_key : read_key)(reader, name, entry->value, err);
    free(name);
    return rc;
}

int config_read(struct assignments *list, const char *path, struct err *err) {
    struct reader reader = {.list = list, .folder = xstrndup(path, key_folder_length(path) - 1)};
    int rc = ini_read(path, read_entry, &reader, err);
    if (rc < 0)
        err->code = ERR_USAGE;
    free(reader.section);
    free(reader.folder);
    return rc;
}
