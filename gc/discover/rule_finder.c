#include "gc/discover/rule_finder.h"

#include "backend/ops.h"
#include "backend/scheme.h"
#include "base/hash.h"
#include "base/text.h"
#include "gc/discover/stores.h"
#include "gc/model/reserved.h"
#include "gc/model/sorted.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* In one interval, the digests list about this many of the folders under the source. */
enum { FOLDERS_PER_INTERVAL = 16 };
/* A local folder of rules with more objects than this is not listed whole for each table. */
enum { MANY_OBJECTS = 32 };
/* A directory's time shows every later change once it is this old, however coarse it is. */
#define SETTLED_MS (3 * SECOND_MS)

/* The last listing of one folder's rules. */
struct look {
    int64_t began_us;
    bool denied;
    bool watched;                  /* the digests list it */
    unsigned listers;              /* the threads that are listing it anew */
    struct stored_objects objects; /* in the order of their scopes */
    UT_hash_handle hh;
    char name[]; /* the folder's address */
};

/* The last listing of one local directory of rules, without those below it. */
struct step {
    int64_t began_us;
    struct stat status; /* before the listing */
    struct stored_objects objects;
    UT_hash_handle hh;
    char name[]; /* its address */
};

/* A rule that has been read. */
struct known_rule {
    char *etag;
    int64_t value;
    UT_hash_handle hh;
    char name[]; /* the object's address */
};

struct rule_finder {
    struct lock lock; /* guards the rest, and is not held during a request */
    struct look *looks;
    size_t watched;
    struct step *steps;
    struct known_rule *rules;
};

struct rule_finder *rule_finder_new(void) {
    struct rule_finder *finder = xcalloc(1, sizeof *finder);
    lock_init(&finder->lock, LOCK_RULE_FINDER);
    return finder;
}

static void free_look(struct look *look) {
    stored_objects_free(&look->objects);
    free(look);
}

static void free_step(struct step *step) {
    stored_objects_free(&step->objects);
    free(step);
}

static void free_rule(struct known_rule *rule) {
    free(rule->etag);
    free(rule);
}

void rule_finder_free(struct rule_finder *finder) {
    HASH_FREE_ALL(finder->looks, free_look);
    HASH_FREE_ALL(finder->steps, free_step);
    HASH_FREE_ALL(finder->rules, free_rule);
    lock_destroy(&finder->lock);
    free(finder);
}

static void add_object(struct stored_objects *objects, const char *address, const char *etag) {
    struct stored_name name = stored_name_parse(address);
    if (name.kind != STORED_NOTHING)
        *ARRAY_ADD(objects->items, objects->count) =
            (struct stored_object){xstrdup(address), xstrdup(etag), name};
}

static void scan_key(struct stored_objects *objects, const struct store *store, const char *key,
                     const char *etag) {
    if (!strstr(key, RESERVED_RULES))
        return;
    char *address = xasprintf("%s/%s", store->url, key);
    add_object(objects, address, etag);
    free(address);
}

void stored_objects_scan(struct stored_objects *objects, const struct store *store,
                         const struct listing *page) {
    for (size_t i = 0; i < page->count; i++)
        scan_key(objects, store, page->objects[i].key, page->objects[i].etag);
    /* A link in a rule's place then counts as a rule that cannot be read. */
    for (size_t i = 0; i < page->skipped.count; i++)
        scan_key(objects, store, page->skipped.items[i], "");
}

void stored_objects_free(struct stored_objects *objects) {
    for (size_t i = 0; i < objects->count; i++) {
        free(objects->items[i].address);
        free(objects->items[i].etag);
        free(objects->items[i].name.scope);
    }
    free(objects->items);
    *objects = (struct stored_objects){0};
}

static void add_those_for(struct stored_objects *out, const struct stored_objects *all,
                          const char *address) {
    for (size_t i = 0; i < all->count; i++) {
        const struct stored_object *object = &all->items[i];
        if (text_starts_with(address, object->name.scope) ||
            text_starts_with(object->name.scope, address))
            add_object(out, object->address, object->etag);
    }
}

static int by_scope(const void *a, const void *b) {
    return strcmp(((const struct stored_object *)a)->name.scope,
                  ((const struct stored_object *)b)->name.scope);
}

/* As add_those_for(), from objects in the order of their scopes. */
static void pick_those_for(struct stored_objects *out, const struct stored_objects *sorted,
                           const char *address) {
    for (size_t length = 1, end = strlen(address); length <= end; length++) {
        if (length < end && address[length - 1] != '/')
            continue;
        for (size_t i = FIRST_FROM(sorted->items, sorted->count, name.scope, address, length);
             i < sorted->count; i++) {
            const struct stored_object *object = &sorted->items[i];
            if (strncmp(object->name.scope, address, length) != 0 ||
                (length < end && object->name.scope[length]))
                break;
            add_object(out, object->address, object->etag);
        }
    }
}

/* A local store ends at its own folder, so what is above that needs another. */
static int store_of(const struct rule_search *search, const char *address, struct store **store,
                    const char **key, struct err *err) {
    const struct source *source = search->source;
    *key = stores_key(source->store, address);
    if (!*key && stores_find(search->gc->stores, NULL, address, &source, key, err) < 0)
        return -1;
    *store = source->store;
    return 0;
}

struct lister {
    struct store *store;
    struct stored_objects *objects;
};

static int take_page(void *context, struct listing *page, struct err *err) {
    (void)err;
    const struct lister *lister = context;
    stored_objects_scan(lister->objects, lister->store, page);
    return 0;
}

/* Most local folders above a table have no rules, and some may be entered but not listed. */
static bool is_absent_here(const char *address) {
    const char *path = uri_local_path(address);
    struct stat status;
    return path && lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

/* Lists what is at `path` in the folder's rules, and unless `by_folder`, all that is below. */
static int list_rules(const struct rule_search *search, const char *folder, const char *path,
                      bool by_folder, struct stored_objects *out, struct err *err) {
    char *address = xasprintf("%s" RESERVED_RULES "%s", folder, path);
    struct lister lister = {.objects = out};
    const char *prefix;
    int rc = 0;
    if (!is_absent_here(address) &&
        (rc = store_of(search, address, &lister.store, &prefix, err)) == 0)
        rc = store_list(lister.store, search->priority, prefix, by_folder, NULL, take_page, &lister,
                        err);
    free(address);
    return rc;
}

/* Adds the folder's objects that bear on `address`. */
static int look_in(const struct rule_search *search, const char *folder, const char *address,
                   struct stored_objects *out, struct err *err) {
    struct rule_finder *finder = search->gc->rule_finder;
    struct look *look;
    lock_take(&finder->lock);
    HASH_FIND_OR_ADD(finder->looks, folder, look);
    bool will_do = look->began_us > search->since_us || (search->can_lag && look->listers > 0);
    if (look->began_us == 0 || !will_do) {
        look->listers++;
        lock_release(&finder->lock);
        int64_t began_us = gc_steady_us(search->gc);
        struct stored_objects objects = {0};
        int rc = list_rules(search, folder, "", false, &objects, err);
        if (objects.count > 1)
            qsort(objects.items, objects.count, sizeof *objects.items, by_scope);
        lock_take(&finder->lock);
        look->listers--;
        if (rc < 0 && err->code != ERR_DENIED) {
            lock_release(&finder->lock);
            stored_objects_free(&objects);
            return -1;
        }
        if (began_us >= look->began_us) {
            struct stored_objects older = look->objects;
            look->objects = objects;
            look->began_us = began_us;
            look->denied = rc < 0;
            objects = older;
        }
        stored_objects_free(&objects);
    }
    pick_those_for(out, &look->objects, address);
    bool denied = look->denied;
    lock_release(&finder->lock);
    return denied ? err_set(err, ERR_DENIED, "access is denied") : 0;
}

/* A whole local listing opens a directory for every table that has a rule. */
static bool is_costly_to_list(const struct rule_search *search, const char *folder) {
    struct rule_finder *finder = search->gc->rule_finder;
    struct look *look;
    lock_take(&finder->lock);
    HASH_FIND_STR(finder->looks, folder, look);
    bool costly = look && look->objects.count > MANY_OBJECTS && look->began_us <= search->since_us;
    lock_release(&finder->lock);
    return costly && uri_is_local(folder);
}

static void add_all(struct stored_objects *out, const struct stored_objects *objects) {
    for (size_t i = 0; i < objects->count; i++)
        add_object(out, objects->items[i].address, objects->items[i].etag);
}

static bool recall_step(const struct rule_search *search, const char *directory,
                        const struct stat *now, struct stored_objects *out) {
    struct rule_finder *finder = search->gc->rule_finder;
    struct step *step;
    lock_take(&finder->lock);
    HASH_FIND_STR(finder->steps, directory, step);
    bool serves = step && gc_steady_us(search->gc) - step->began_us < SECOND_MS * 1000 &&
                  step->status.st_ino == now->st_ino &&
                  step->status.st_ctim.tv_sec == now->st_ctim.tv_sec &&
                  step->status.st_ctim.tv_nsec == now->st_ctim.tv_nsec;
    if (serves)
        add_all(out, &step->objects);
    lock_release(&finder->lock);
    return serves;
}

/* Takes the objects of `listed`. */
static void remember_step(struct rule_finder *finder, const char *directory,
                          const struct step *listed) {
    struct step *step;
    lock_take(&finder->lock);
    HASH_FIND_OR_ADD(finder->steps, directory, step);
    stored_objects_free(&step->objects);
    step->began_us = listed->began_us;
    step->status = listed->status;
    step->objects = listed->objects;
    lock_release(&finder->lock);
}

/* Adds what lies directly at `path` in a local folder's rules. That directory has an entry for each
 * table below it with a rule, so its listing serves for a second while it does not change. */
static int list_step(const struct rule_search *search, const char *folder, const char *path,
                     struct stored_objects *out, struct err *err) {
    char *directory = xasprintf("%s" RESERVED_RULES "%s", folder, path);
    struct step step = {.began_us = gc_steady_us(search->gc)};
    bool settled = stat(uri_local_path(directory), &step.status) == 0 &&
                   step.status.st_ctime * SECOND_MS < gc_now_ms(search->gc) - SETTLED_MS;
    int rc = 0;
    if (!settled || !recall_step(search, directory, &step.status, out)) {
        rc = list_rules(search, folder, path, true, &step.objects, err);
        add_all(out, &step.objects);
        if (rc == 0 && settled)
            remember_step(search->gc->rule_finder, directory, &step);
        else
            stored_objects_free(&step.objects);
    }
    free(directory);
    return rc;
}

/* As look_in(), but it lists only the way to `address`. */
static int look_along(const struct rule_search *search, const char *folder, const char *address,
                      struct stored_objects *out, struct err *err) {
    const char *way = address + strlen(folder);
    size_t whole = strlen(way);
    while (whole > 0 && way[whole - 1] != '/')
        whole--;
    struct stored_objects objects = {0};
    int rc = 0;
    for (size_t length = 0; rc == 0 && length <= whole; length++) {
        if (length > 0 && way[length - 1] != '/')
            continue;
        char *path = xstrndup(way, length);
        rc = length < whole ? list_step(search, folder, path, &objects, err)
                            : list_rules(search, folder, path, false, &objects, err);
        free(path);
    }
    add_those_for(out, &objects, address);
    stored_objects_free(&objects);
    return rc;
}

/* The addresses of the folders above the address, and its own if it is one; the outermost first. */
static struct strings folders_down_to(const char *address) {
    struct strings folders = {0};
    const char *reserved = reserved_folder_in(address);
    const char *end = reserved ? reserved : address + strlen(address);
    for (const char *at = strstr(address, "://") + strlen("://"); at < end; at++)
        if (*at == '/')
            strings_adopt(&folders, xstrndup(address, (size_t)(at + 1 - address)));
    return folders;
}

/* Credentials that reach only a part of a bucket are common, and cannot tell whether there is a
 * rule beyond it. A local folder of rules that may not be listed is known to exist. */
static bool is_out_of_reach(const struct gc *gc, const char *folder) {
    const char *key = stores_key(gc->source->store, folder);
    return !uri_is_local(folder) && !(key && text_starts_with(key, gc->source->prefix));
}

/* A folder of which the caller's listing shows rules is one that the digests must list too. */
static void remember_folders(struct rule_finder *finder, const struct stored_objects *listed) {
    lock_take(&finder->lock);
    for (size_t i = 0; i < listed->count; i++) {
        const struct stored_object *object = &listed->items[i];
        char *folder = xstrndup(object->address, object->name.folder_length);
        struct look *look;
        HASH_FIND_OR_ADD(finder->looks, folder, look);
        if (look->objects.count == 0) {
            look->began_us = 0;
            add_object(&look->objects, object->address, object->etag);
        }
        free(folder);
    }
    lock_release(&finder->lock);
}

void rule_finder_list(const struct rule_search *search, struct rulebook *book,
                      struct stored_objects *out) {
    char *address = stores_address(search->source, search->prefix);
    struct strings folders = folders_down_to(address);
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        struct err err;
        if (search->listed && text_equal(folder, address))
            continue;
        int rc = is_costly_to_list(search, folder) ? look_along(search, folder, address, out, &err)
                                                   : look_in(search, folder, address, out, &err);
        if (rc == 0)
            continue;
        if (err.code == ERR_DENIED && is_out_of_reach(search->gc, folder)) {
            if (!strings_contain(&book->unseen, folder))
                strings_add(&book->unseen, folder);
            continue;
        }
        rulebook_add_trouble(book, folder,
                             xasprintf("the stored rules in %s" RESERVED_RULES
                                       " cannot be listed: %s",
                                       folder, err.msg));
        break;
    }
    if (search->listed) {
        add_those_for(out, search->listed, address);
        remember_folders(search->gc->rule_finder, search->listed);
    }
    strings_free(&folders);
    free(address);
}

/* One of the rules that no later one replaces. */
struct reading {
    const struct stored_object *object;
    int64_t value;
    char *trouble;
};

struct readings {
    const struct rule_search *search;
    struct reading *items;
    size_t count;
};

static int fetch_rule(const struct rule_search *search, const struct stored_object *object,
                      int64_t *value, struct err *err) {
    struct store *store;
    const char *key;
    struct buf bytes = {0};
    int rc = store_of(search, object->address, &store, &key, err);
    if (rc == 0)
        rc = store_read(store, search->priority, key, NULL, STORED_RULE_MAX_BYTES, &bytes, NULL,
                        err);
    if (rc == 0)
        rc = stored_rule_decode(object->name.rule, buf_text(&bytes), bytes.length, value, err);
    buf_free(&bytes);
    return rc;
}

static void read_rule(void *context, size_t index) {
    const struct readings *readings = context;
    struct reading *reading = &readings->items[index];
    const struct stored_object *object = reading->object;
    struct rule_finder *finder = readings->search->gc->rule_finder;
    struct err err;
    if (fetch_rule(readings->search, object, &reading->value, &err) < 0) {
        reading->trouble =
            xasprintf("the stored rule %s cannot be read: %s", object->address, err.msg);
        return;
    }
    struct known_rule *known;
    lock_take(&finder->lock);
    HASH_FIND_OR_ADD(finder->rules, object->address, known);
    text_assign(&known->etag, object->etag);
    known->value = reading->value;
    lock_release(&finder->lock);
}

static void add_rule(struct rulebook *book, const struct stored_object *object, int64_t value) {
    rulebook_add(book, object->name.rule,
                 (struct stored_value){value, object->name.scope, object->address});
}

static bool add_if_known(struct rule_finder *finder, struct rulebook *book,
                         const struct stored_object *object) {
    struct known_rule *known;
    lock_take(&finder->lock);
    HASH_FIND_STR(finder->rules, object->address, known);
    bool current = known && text_equal(known->etag, object->etag);
    if (current)
        add_rule(book, object, known->value);
    lock_release(&finder->lock);
    return current;
}

/* Objects that set one rule for one scope, and lie in one folder, compare as equal. */
static int compare_subjects(const struct stored_object *a, const struct stored_object *b) {
    size_t lengths[] = {key_folder_length(a->address), key_folder_length(b->address)};
    if (a->name.kind != b->name.kind)
        return (int)a->name.kind - (int)b->name.kind;
    if (a->name.rule != b->name.rule)
        return (int)a->name.rule - (int)b->name.rule;
    int order = memcmp(a->address, b->address, MIN(lengths[0], lengths[1]));
    return order ? order : (lengths[0] > lengths[1]) - (lengths[0] < lengths[1]);
}

static int newest_first(const void *left, const void *right) {
    const struct stored_object *a = left, *b = right;
    int order = compare_subjects(a, b);
    return order ? order : (a->name.number < b->name.number) - (a->name.number > b->name.number);
}

/* Anyone may make files in a folder such as /tmp, and must not rule others' tables from there. */
bool rule_finder_distrusts(const char *folder, const char *scope, uid_t owner) {
    struct stat holder, ruled;
    return owner != 0 && uri_is_local(folder) && stat(uri_local_path(folder), &holder) == 0 &&
           (holder.st_mode & S_ISVTX) && (holder.st_mode & S_IWOTH) &&
           stat(uri_local_path(scope), &ruled) == 0 && owner != ruled.st_uid;
}

static bool is_from_a_stranger(const struct stored_object *object) {
    const char *path = uri_local_path(object->address);
    struct stat file;
    if (!path || object->name.is_copy || lstat(path, &file) < 0 || file.st_uid == geteuid())
        return false;
    char *folder = xstrndup(object->address, object->name.folder_length);
    bool stranger = rule_finder_distrusts(folder, object->name.scope, file.st_uid);
    free(folder);
    return stranger;
}

/* Two rules with the same serial number were set at once, and both count. */
static void sort_out(struct stored_objects *objects, struct rulebook *book,
                     struct readings *unread) {
    if (objects->count > 1)
        qsort(objects->items, objects->count, sizeof *objects->items, newest_first);
    const struct stored_object *newest = NULL;
    for (size_t i = 0; i < objects->count; i++) {
        const struct stored_object *object = &objects->items[i];
        const struct stored_name *name = &object->name;
        /* A copy stands in for a rule only where the rule itself is out of reach. */
        if (name->is_copy && !strings_contain(&book->unseen, name->scope))
            continue;
        bool is_first = !newest || compare_subjects(newest, object) != 0;
        if (is_from_a_stranger(object)) {
            if (is_first || name->number == newest->name.number)
                rulebook_add_ignored(book, name->scope, object->address);
            continue;
        }
        if (is_first)
            newest = object;
        if (name->kind == STORED_HOLD)
            rulebook_add_hold(book, name->scope, name->number, object->address);
        else if (name->kind == STORED_UNKNOWN)
            rulebook_add_trouble(book, name->scope,
                                 xasprintf("the stored rule %s cannot be read: it is not one that "
                                           "this release of Tarn knows; upgrade",
                                           object->address));
        else if (name->number == newest->name.number &&
                 !add_if_known(unread->search->gc->rule_finder, book, object))
            ARRAY_ADD(unread->items, unread->count)->object = object;
    }
}

void rule_finder_fill(const struct rule_search *search, struct rulebook *book) {
    struct stored_objects objects = {0};
    struct readings readings = {.search = search};
    rule_finder_list(search, book, &objects);
    sort_out(&objects, book, &readings);
    work_each_request(readings.count, read_rule, &readings);
    for (size_t i = 0; i < readings.count; i++) {
        const struct reading *reading = &readings.items[i];
        if (reading->trouble)
            rulebook_add_trouble(book, reading->object->name.scope, reading->trouble);
        else
            add_rule(book, reading->object, reading->value);
    }
    free(readings.items);
    stored_objects_free(&objects);
}

static struct rule_search search_of(struct gc *gc, const char *prefix, int64_t max_age_ms) {
    return (struct rule_search){.gc = gc,
                                .source = gc->source,
                                .prefix = prefix,
                                .since_us = gc_steady_us(gc) - MIN(max_age_ms, DAY_MS) * 1000,
                                .priority = max_age_ms > 0 ? STORE_BACKGROUND : STORE_AHEAD};
}

struct rulebook *rule_finder_read(struct gc *gc, const char *prefix, int64_t max_age_ms) {
    struct rulebook *book = rulebook_new(gc->source->store);
    struct rule_search search = search_of(gc, prefix, max_age_ms);
    rule_finder_fill(&search, book);
    return book;
}

/* A table's own root has rules only if no folder above it could be written. */
static bool is_known_to_have_rules(struct rule_finder *finder, const char *root) {
    struct look *look;
    lock_take(&finder->lock);
    HASH_FIND_STR(finder->looks, root, look);
    bool has_rules = look && look->objects.count > 0;
    lock_release(&finder->lock);
    return has_rules;
}

/* Returns how many folders are watched for all tables together. */
static size_t watch_folders(struct rule_finder *finder, const struct strings *folders,
                            size_t count) {
    lock_take(&finder->lock);
    for (size_t i = 0; i < count; i++) {
        struct look *look;
        HASH_FIND_OR_ADD(finder->looks, folders->items[i], look);
        finder->watched += !look->watched;
        look->watched = true;
    }
    size_t watched = finder->watched;
    lock_release(&finder->lock);
    return watched;
}

uint64_t rule_finder_digest(struct gc *gc, const char *root, int64_t interval_ms) {
    struct rule_finder *finder = gc->rule_finder;
    char *address = stores_address(gc->source, root);
    struct strings folders = folders_down_to(address);
    size_t count = folders.count;
    if (count > 1 && !is_known_to_have_rules(finder, address))
        count--;
    int64_t rest = 1 + (int64_t)watch_folders(finder, &folders, count) / FOLDERS_PER_INTERVAL;

    size_t source_length = strlen(address) - strlen(root) + strlen(gc->source->prefix);
    struct stored_objects objects = {0};
    for (size_t i = 0; i < count; i++) {
        bool in_turn = strlen(folders.items[i]) > source_length;
        struct rule_search search =
            search_of(gc, root, MIN(interval_ms, DAY_MS) * (in_turn ? rest : 1));
        search.can_lag = true;
        struct err ignored; /* a pass looks for itself before it deletes */
        if (look_in(&search, folders.items[i], address, &objects, &ignored) < 0 &&
            ignored.code != ERR_DENIED)
            break;
    }
    uint64_t digest = 0;
    for (size_t i = 0; i < objects.count; i++) {
        const struct stored_object *object = &objects.items[i];
        digest += XXH3_64bits_withSeed(object->address, strlen(object->address),
                                       XXH3_64bits(object->etag, strlen(object->etag)));
    }
    stored_objects_free(&objects);
    strings_free(&folders);
    free(address);
    return digest;
}
