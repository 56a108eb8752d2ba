#include "cli/folders.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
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

/* The name is for people to recognise, and the hash tells folders apart. Neither may change, or an
 * upgrade would leave the audit log behind. */
static char *default_folder(const char *variable, const char *fallback, const char *name,
                            const char *identity) {
    char *label = xstrndup(key_name(name), 40);
    for (char *c = label; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-')
            *c = '_';
    const char *base = getenv(variable);
    bool set = base && *base == '/';
    char *path =
        xasprintf("%s%s/tarn/%s-%016" PRIx64, set ? base : getenv("HOME"), set ? "" : fallback,
                  label, (uint64_t)XXH64(identity, strlen(identity), 0));
    free(label);
    return path;
}

char *state_folder(const struct settings *settings, const struct store *store) {
    if (settings->state_dir)
        return xstrdup(settings->state_dir);
    return default_folder("XDG_STATE_HOME", "/.local/state", store->url, store->identity);
}

char *cache_folder(const struct settings *settings, const char *mountpoint) {
    if (settings->cache.dir)
        return xstrdup(settings->cache.dir);
    return default_folder("XDG_CACHE_HOME", "/.cache", mountpoint, mountpoint);
}

char *staging_folder(const struct settings *settings, const char *state_dir) {
    return settings->fs.staging_dir ? xstrdup(settings->fs.staging_dir)
                                    : xasprintf("%s/staging", state_dir);
}
