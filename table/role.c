#include "table/role.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/format.h"

#include <string.h>

/* A hidden folder is the format's own at any depth. One with an everyday name counts only for the
 * files directly in it. */
static enum key_role role_in_log(const struct format *format, const char *path) {
    for (const char *const *folder = format->markers; format->read && *folder; folder++) {
        const char *rest = **folder == *path ? text_after(path, *folder) : NULL;
        if (rest && (marker_is_hidden(*folder) || !strchr(rest, '/')))
            return format->log_role(path);
    }
    return KEY_OTHER;
}

static bool is_data_name(const char *name) {
    for (size_t i = 0; *name && i < format_count; i++)
        if (name_matches(name, formats[i]->data_names))
            return true;
    return false;
}

enum key_role format_role(const struct format *format, const char *path) {
    enum key_role role = role_in_log(format, path);
    return role == KEY_OTHER && name_matches(key_name(path), format->data_names) ? KEY_DATA : role;
}

static struct key_info find_in_log(const char *key, size_t folder) {
    for (size_t root = folder; root > 0;) {
        root = key_parent_length(key, root);
        for (size_t i = 0; i < format_count; i++) {
            enum key_role role = role_in_log(formats[i], key + root);
            if (role != KEY_OTHER)
                return (struct key_info){
                    .role = role,
                    .format = formats[i],
                    .root_length = role == KEY_POINTER ? folder : root,
                    .certain = role == KEY_COMMIT || marker_is_hidden(key + root),
                    .publishes = role >= KEY_VERSION ||
                                 (role == KEY_POINTER && formats[i]->pointer_publishes),
                    .readable = role >= KEY_VERSION && formats[i]->list_added,
                };
        }
    }
    return (struct key_info){.root_length = folder};
}

struct key_info key_info(const char *key) {
    const char *name = key_name(key);
    size_t root = (size_t)(name - key);
    struct key_info info = find_in_log(key, root);
    /* Hadoop's committers mark the end of a job, and Spark's streaming sink that of each batch. */
    if (text_equal(name, "_SUCCESS") ||
        (*name && key_directly_in(key, "_spark_metadata/", &root))) {
        info.role = KEY_JOB_MARKER;
        info.root_length = root;
        info.publishes = true;
    } else if (!info.format && is_data_name(name)) {
        info.role = KEY_DATA;
    }
    return info;
}

bool key_is_commit(const char *key) {
    return key_info(key).role == KEY_COMMIT;
}

bool key_is_draft(const char *key) {
    return key_info(key).role == KEY_DRAFT;
}

bool key_in_log_folder(const char *key) {
    return key_info(key).format != NULL;
}

bool key_suggests_table(const char *key) {
    struct key_info info = key_info(key);
    return info.certain || info.role == KEY_VERSION || is_data_name(key_name(key));
}

size_t key_table_length(const char *key) {
    struct key_info info = key_info(key);
    if (!info.certain)
        return key_folder_length(key);
    return info.role == KEY_POINTER ? key_parent_length(key, info.root_length) : info.root_length;
}

size_t key_final_length(const char *key) {
    const char *name = key_name(key);
    const char *mark = strrchr(name, '#');
    bool numbered = mark && mark > name && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")];
    return numbered ? (size_t)(mark - key) : strlen(key);
}

bool name_is_unique_data(const char *name) {
    return text_holds_uuid(name) && is_data_name(name);
}

size_t key_job_scratch_length(const char *key, size_t from) {
    for (const char *name = key + from, *end; (end = strchr(name, '/')); name = end + 1)
        if (text_starts_with(name, "_temporary/") || text_starts_with(name, ".spark-staging-"))
            return (size_t)(end + 1 - key);
    return 0;
}

bool folder_is_job_scratch(const char *prefix) {
    return key_job_scratch_length(prefix, 0) > 0;
}

char *key_checksummed(const char *key) {
    const char *name = key_name(key);
    size_t length = strlen(name);
    if (*name != '.' || length <= strlen("..crc") || !text_ends_with(name, ".crc"))
        return NULL;
    return xasprintf("%.*s%.*s", (int)(name - key), key, (int)(length - strlen("..crc")), name + 1);
}
