#include "cli/folders.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

void ensure_home(void) {
    const char *home = getenv("HOME");
    if (home && *home)
        return;
    const struct passwd *user = getpwuid(geteuid());
    setenv("HOME", user ? user->pw_dir : "/", 1);
}

void anchor_aws_files(void) {
    static const char *const names[] = {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
                                        "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE",
                                        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"};
    char *here = getcwd(NULL, 0);
    for (size_t i = 0; here && i < COUNT_OF(names); i++) {
        const char *path = getenv(names[i]);
        if (!path || !*path || *path == '/' || text_starts_with(path, "~/"))
            continue;
        char *absolute = xasprintf("%s/%s", here, path);
        setenv(names[i], absolute, 1);
        free(absolute);
    }
    free(here);
}

static char *xdg_folder(const char *variable, const char *fallback) {
    const char *base = getenv(variable);
    return base && *base == '/' ? xasprintf("%s/tarn", base)
                                : xasprintf("%s/%s/tarn", getenv("HOME"), fallback);
}

static char *state_home(void) {
    return xdg_folder("XDG_STATE_HOME", ".local/state");
}

/* Takes `parent`. The name is for people to recognise, and the hash tells folders apart. Neither
 * may change, or an upgrade would leave the audit log behind. */
static char *folder_for(char *parent, const char *name, const char *identity) {
    char *label = xstrndup(key_name(name), 40);
    for (char *c = label; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-')
            *c = '_';
    char *path = xasprintf("%s/%s-%016" PRIx64, parent, label,
                           (uint64_t)XXH64(identity, strlen(identity), 0));
    free(label);
    free(parent);
    return path;
}

char *state_folder(const struct settings *settings, const struct store *store) {
    if (settings->state_dir)
        return xstrdup(settings->state_dir);
    return folder_for(state_home(), store->url, store->identity);
}

void list_state_folders(struct strings *out) {
    char *home = state_home();
    DIR *folder = opendir(home);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            strings_adopt(out, xasprintf("%s/%s", home, entry->d_name));
    if (folder)
        closedir(folder);
    free(home);
    strings_sort(out);
}

char *cache_folder(const struct settings *settings, const char *mountpoint) {
    if (settings->cache.dir)
        return xstrdup(settings->cache.dir);
    return folder_for(xdg_folder("XDG_CACHE_HOME", ".cache"), mountpoint, mountpoint);
}

char *staging_folder(const struct settings *settings, const char *state_dir) {
    return settings->fs.staging_dir ? xstrdup(settings->fs.staging_dir)
                                    : xasprintf("%s/staging", state_dir);
}
