#include "cli/meanings.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/lookup.h"
#include "fs/mountpoint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool overlap(const char *a, const char *b) {
    return text_starts_with(a, b) || text_starts_with(b, a);
}

/* The length of "s3://" or "file:///". */
static size_t top_length(const char *address) {
    return (size_t)(strstr(address, "://") - address) + (uri_local_path(address) ? 4 : 3);
}

static bool is_in_own_mount(const struct scope *scope, const char *address) {
    const char *path = uri_local_path(address), *mountpoint = scope->settings->policy.mountpoint;
    return path && mountpoint && path_within(path, mountpoint);
}

/* The address without its links, as a store would spell it. NULL for a path in a Tarn mount, whose
 * files no store knows by that name. */
static char *resolved(const struct scope *scope, const char *address) {
    if (is_in_own_mount(scope, address))
        return NULL;
    struct place place;
    struct err ignored; /* looking for the folder will meet it again */
    if (!uri_local_path(address) || place_find(&place, uri_local_path(address), &ignored) < 0)
        return xstrdup(address);
    char *real = uri_of_folder(place.path);
    if (place.is_tarn && !overlap(real, scope->root)) {
        free(real);
        real = NULL;
    }
    place_free(&place);
    return real;
}

static void add_meaning(struct meanings *out, char *address, bool doubtful) {
    *ARRAY_ADD(out->all, out->count) = (struct meaning){address, doubtful};
}

/* The length of the folder above the first `length` bytes of the base, or 0 above the top. */
static size_t step_up(const char *base, size_t length) {
    if (length <= top_length(base))
        return 0;
    for (length--; base[length - 1] != '/';)
        length--;
    return length;
}

/* The name in the folder that is the first `length` bytes of the base. */
static char *name_at(const struct scope *scope, size_t length, const char *name) {
    char *text = xasprintf("%.*s%s", (int)length, scope->base, name);
    char *address = uri_of_folder(text);
    free(text);
    return address;
}

/* One file often serves a mount of the whole lake and a vacuum of one table in it, so a relative
 * name may start in the base or in any folder above it. It may begin with the bucket's name. */
static void add_readings(struct meanings *out, const struct scope *scope, const char *name) {
    for (size_t length = strlen(scope->base); length; length = step_up(scope->base, length)) {
        char *address = name_at(scope, length, name), *real = resolved(scope, address);
        if (real && (uri_local_path(real) || text_starts_with(real, scope->root)))
            add_meaning(out, real, length < strlen(scope->base) && !overlap(real, scope->base));
        else
            free(real);
        free(address);
    }
}

static int exists(const struct scope *scope, const char *address, struct err *err) {
    return text_starts_with(scope->base, address) ? 1 : lookup_exists(scope->store, address, err);
}

/* The nearest reading that exists is the one meant: [tmp] on /tmp/lake, which has a tmp/ of its
 * own, must not shorten the whole lake's retention. A store that does not say leaves the doubt. */
static int choose_reading(struct meanings *meanings, const struct scope *scope, struct err *err) {
    int rc = 0;
    for (size_t i = 0; i < meanings->count; i++) {
        struct meaning *meaning = &meanings->all[i];
        meaning->doubtful |= meanings->found || rc < 0;
        bool store_is_down = rc < 0 && err->code != ERR_DENIED;
        if (meanings->found || (store_is_down && !text_starts_with(scope->base, meaning->address)))
            continue;
        int found = exists(scope, meaning->address, err);
        if (found > 0)
            meanings->found = meaning->address;
        else if (found < 0)
            rc = -1;
    }
    return meanings->found ? 0 : rc;
}

static bool has_rival_readings(const struct meanings *meanings) {
    for (size_t i = 1; i < meanings->count; i++)
        if (!meanings->all[i].doubtful)
            return true;
    return false;
}

/* The existing name that is most like this one, in the base or a folder above it; or NULL. */
static char *nearest_relative(const struct scope *scope, const char *name) {
    char *best = NULL;
    for (size_t length = strlen(scope->base); length; length = step_up(scope->base, length)) {
        char *address = name_at(scope, length, name);
        char *near = lookup_nearest(scope->store, address, length);
        if (near && (!best || lookup_distance(near + length, name) < lookup_distance(best, name))) {
            free(best);
            best = xstrndup(near + length, strlen(near + length) - 1);
        }
        free(near);
        free(address);
    }
    return best;
}

/* Takes `nearest`, which may be NULL. */
static int suggest(char *nearest, struct err *err) {
    if (nearest)
        err_set(err, err->code, "%s; the nearest is [%s]", err->msg, nearest);
    free(nearest);
    return -1;
}

static int find_relative(struct meanings *out, const struct scope *scope, const char *name,
                         struct err *err) {
    add_readings(out, scope, name);
    if (!scope->verify && !has_rival_readings(out))
        return 0;
    int rc = choose_reading(out, scope, err);
    if (!scope->verify || out->found)
        return 0;
    if (rc < 0 && err->code == ERR_DENIED)
        err_prefix(err, "it is in no folder that may be listed");
    if (rc == 0)
        err_set(err, ERR_NOT_FOUND, "there is no such folder in %s or above it", scope->base);
    return err->code == ERR_NOT_FOUND || err->code == ERR_DENIED
               ? suggest(nearest_relative(scope, name), err)
               : -1;
}

/* Whether the name, were it relative, would match in the base: 1, 0 or -1. */
static int fits_as_relative(const struct scope *scope, const char *name, struct err *err) {
    struct meanings readings = {0};
    add_readings(&readings, scope, name);
    int found = 0;
    for (size_t i = 0; found == 0 && i < readings.count; i++)
        if (overlap(readings.all[i].address, scope->base))
            found = exists(scope, readings.all[i].address, err);
    meanings_free(&readings);
    return found;
}

static int check_exists(const struct scope *scope, const char *address, struct err *err) {
    int found = exists(scope, address, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    err_set(err, ERR_NOT_FOUND, "there is no folder %s", address);
    size_t top = uri_local_path(address) ? top_length(address) : strlen(scope->root);
    return suggest(lookup_nearest(scope->store, address, top), err);
}

static int check_other_folder(const struct scope *scope, const char *address, const char *name,
                              struct err *err) {
    const char *path = uri_local_path(address), *mountpoint = scope->settings->policy.mountpoint;
    int fits = *name == '/' ? fits_as_relative(scope, name + strspn(name, "/"), err) : 0;
    if (fits > 0)
        err_set(err, ERR_NOT_FOUND,
                "it names a folder of this host; leave out the first '/' for the one in %s, or "
                "write [file://%s]",
                scope->base, name);
    if (fits != 0 || check_exists(scope, address, err) < 0)
        return -1;
    /* A mount point that is not in use is an empty folder. */
    if ((mountpoint && text_starts_with(mountpoint, path)) ||
        (!uri_local_path(scope->root) && lookup_is_empty(path)))
        return err_set(err, ERR_NOT_FOUND, "name it by its SOURCE, such as %s, and not by %s",
                       scope->base, path);
    return 0;
}

/* Whether it is this bucket's name with a slip in it, or with a server's name beside it. */
static bool resembles_bucket(const struct scope *scope, const char *address) {
    const char *own = scope->root + top_length(scope->root), *rest = address + top_length(address);
    size_t own_length = strlen(own) - 1;
    char *bucket = xstrndup(rest, strcspn(rest, "/") + 1);
    bool similar = lookup_distance(bucket, own) <= MAX(2, own_length / 4) ||
                   (strncmp(rest, own, own_length) == 0 && rest[own_length] == '.') ||
                   text_starts_with(rest + strlen(bucket), own) || strpbrk(bucket, ":@");
    free(bucket);
    return similar;
}

/* lake-eu and lake-us may both exist, so a name that could be a slip is put to the server. */
static int check_other_bucket(const struct scope *scope, const char *address, struct err *err) {
    int suspect = resembles_bucket(scope, address)
                      ? 1
                      : fits_as_relative(scope, address + top_length(address), err);
    if (suspect <= 0)
        return suspect;
    struct source other = {0};
    int found = source_open(&other, address, &scope->settings->source, scope->clock, err);
    if (found == 0)
        found = *other.prefix ? store_has_keys(other.store, other.prefix, 0, err) : 1;
    source_close(&other);
    if (found < 0 && err_may_pass(err->code))
        return -1;
    return found > 0
               ? 0
               : err_set(err, ERR_NOT_FOUND,
                         "nothing can be listed there, and the bucket in use is %s", scope->root);
}

static int check_not_a_location(const struct scope *scope, const char *address, struct err *err) {
    const struct strings *locations = &scope->settings->policy.locations;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < locations->count; i++) {
        char *location = uri_of_folder(locations->items[i]);
        if (overlap(location, address))
            rc = err_set(err, ERR_NOT_FOUND,
                         "name it by its SOURCE, such as %s, and not by its --location",
                         scope->base);
        free(location);
    }
    return rc;
}

static int check_elsewhere(const struct scope *scope, const char *address, const char *name,
                           struct err *err) {
    if (check_not_a_location(scope, address, err) < 0)
        return -1;
    if (uri_local_path(address))
        return check_other_folder(scope, address, name, err);
    const char *rest;
    if (!scheme_of(address, &rest))
        return err_set(err, ERR_NOT_FOUND,
                       "no SOURCE begins with %.*s; this one's address begins with %s",
                       (int)top_length(address), address, scope->root);
    return uri_local_path(scope->root) ? 0 : check_other_bucket(scope, address, err);
}

static int find_absolute(struct meanings *out, const struct scope *scope, const char *name,
                         struct err *err) {
    char *written = uri_of_folder(name), *address = resolved(scope, written);
    free(written);
    if (address)
        add_meaning(out, address, false);
    if (!scope->verify)
        return 0;
    if (!address)
        return err_set(err, ERR_NOT_FOUND,
                       "name it by its SOURCE, and not by a path under a mount point");
    if (!overlap(address, scope->root))
        return check_elsewhere(scope, address, name, err);
    if (check_exists(scope, address, err) < 0)
        return -1;
    out->found = address;
    return 0;
}

int meanings_find(struct meanings *out, const struct scope *scope, const char *name,
                  struct err *err) {
    *out = (struct meanings){0};
    if (*name == '/' || strstr(name, "://"))
        return find_absolute(out, scope, name, err);
    return find_relative(out, scope, text_starts_with(name, "./") ? name + 2 : name, err);
}

void meanings_free(struct meanings *meanings) {
    for (size_t i = 0; i < meanings->count; i++)
        free(meanings->all[i].address);
    free(meanings->all);
}
