#include "fs/write/journal.h"

#include "backend/ops.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_PREFIX "mount-"
#define ENTRY_PREFIX "entry-"
#define BEGINNING_PREFIX "begin-" /* an entry with the store's time in the place of an id */
#define DATA_PREFIX "data-"

enum { ENTRY_LIMIT = 64 * 1024, NAME_DIGITS = 16 };
#define UNDO_TIMEOUT_MS (5 * SECOND_MS)
/* Some stores give an upload's time in whole seconds, and a request takes a while to arrive. */
#define BEGINNING_EARLY_MS SECOND_MS
#define BEGINNING_LATE_MS (10 * SECOND_MS)

struct journal {
    struct store *store;
    char *path;
    int folder; /* holds the lock */
};

static struct journal_entry random_name(const char *prefix) {
    struct journal_entry entry;
    char digits[NAME_DIGITS + 1];
    hex_random(digits, NAME_DIGITS);
    snprintf(entry.name, sizeof entry.name, "%s%s", prefix, digits);
    return entry;
}

/* The staging folder may hold the user's files too, so only these very names are Tarn's. */
static bool is_random_name(const char *name, const char *prefix) {
    const char *digits = text_after(name, prefix);
    return digits && strspn(digits, "0123456789abcdef") == NAME_DIGITS && !digits[NAME_DIGITS];
}

static int delete_probe(struct store *store, const char *key, struct err *err) {
    char *table = xstrndup(key, (size_t)(strstr(key, PROBE_PREFIX) - key));
    struct store_deletion probe = {.key = key};
    struct store_request request = {
        .op = STORE_DELETE,
        .key = key,
        .timeout_ms = UNDO_TIMEOUT_MS,
        .remove = {.items = &probe, .count = 1, .repeat = true, .prune_below = table},
    };
    int rc = store_run(store, &request, err);
    free(table);
    return rc < 0 || probe.result == ERR_NONE ? rc : err_set(err, probe.result, "%s", probe.reason);
}

static int undo(struct store *store, const struct leftover *leftover, struct err *err) {
    if (!leftover->upload_id)
        return delete_probe(store, leftover->key, err);
    struct store_request request = {.op = STORE_UPLOAD_ABORT,
                                    .key = leftover->key,
                                    .timeout_ms = UNDO_TIMEOUT_MS,
                                    .write = {.upload_id = leftover->upload_id}};
    return store_write(store, &request, NULL, err) < 0 && err->code != ERR_NOT_FOUND ? -1 : 0;
}

/* The one empty upload of the key that began nearest to that time, if any began near it. */
static const char *find_beginning(const struct version_page *page, const char *key, int64_t at_ms) {
    const char *id = NULL;
    int64_t least_ms = BEGINNING_LATE_MS;
    for (size_t i = 0; i < page->count; i++) {
        const struct object *upload = &page->items[i].object;
        int64_t after_ms = upload->mtime_ms - at_ms;
        int64_t slack_ms = upload->mtime_ms % SECOND_MS == 0 ? BEGINNING_EARLY_MS : 1;
        if (text_equal(upload->key, key) && upload->size == 0 && after_ms >= -slack_ms &&
            llabs(after_ms) < least_ms) {
            least_ms = llabs(after_ms);
            id = page->items[i].id;
        }
    }
    return id;
}

static int undo_beginning(struct store *store, const struct leftover *beginning, struct err *err) {
    const char *time = beginning->upload_id;
    int64_t at_ms;
    if (!time || !text_to_int64(time, strlen(time), &at_ms))
        return 0;
    struct store_request request = {.op = STORE_LIST_UPLOADS,
                                    .key = beginning->key,
                                    .timeout_ms = UNDO_TIMEOUT_MS,
                                    .versions.with_sizes = true};
    if (store_run(store, &request, err) < 0)
        return -1;
    const char *id = find_beginning(&request.versions.page, beginning->key, at_ms);
    int rc = id ? undo(store, &(struct leftover){beginning->key, id}, err) : 0;
    store_request_discard(&request);
    return rc;
}

static void warn_of_leftover(const struct leftover *leftover, const struct err *err) {
    log_warn("%s %s stays in the store for now: %s",
             leftover->upload_id ? "an unfinished upload of" : "the probe", leftover->key,
             err->msg);
}

/* Fails only if the store is out of reach, when the other entries are not worth a try. */
static int recover_entry(struct store *store, const char *path) {
    struct buf text = {0};
    struct err err;
    const char *identity;
    struct leftover leftover;
    int rc = 0;
    if (file_read(path, ENTRY_LIMIT, &text, &err) < 0 ||
        entry_decode(&text, &identity, &leftover, &err) < 0) {
        log_warn("passing over the staging journal's %s: %s", path, err.msg);
        if (err.code == ERR_CORRUPT)
            unlink(path);
    } else if (text_equal(identity, store->identity)) {
        bool has_id = text_starts_with(key_name(path), ENTRY_PREFIX);
        if ((has_id ? undo : undo_beginning)(store, &leftover, &err) == 0) {
            log_info("cleared what an earlier mount left unfinished at %s", leftover.key);
            unlink(path);
        } else {
            warn_of_leftover(&leftover, &err);
            rc = err_may_pass(err.code) ? -1 : 0;
        }
    }
    buf_free(&text);
    return rc;
}

static void recover_folder(struct store *store, const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    if (flock(dirfd(folder), LOCK_EX | LOCK_NB) == 0) {
        bool reachable = true;
        for (const struct dirent *entry; (entry = readdir(folder));) {
            char *child = xasprintf("%s/%s", path, entry->d_name);
            if (is_random_name(entry->d_name, DATA_PREFIX))
                unlink(child);
            else if (reachable && (is_random_name(entry->d_name, ENTRY_PREFIX) ||
                                   is_random_name(entry->d_name, BEGINNING_PREFIX)))
                reachable = recover_entry(store, child) == 0;
            free(child);
        }
        rmdir(path);
    }
    closedir(folder);
}

/* Makes and locks this mount's folder, and names the others. A lock on the staging folder keeps
 * any mount from seeing a folder that is made but not yet locked. */
static int enter_staging(struct journal *journal, const char *staging_dir, struct strings *others,
                         struct err *err) {
    DIR *staging = opendir(staging_dir);
    if (!staging)
        return err_sys(err, errno, "cannot open %s", staging_dir);
    int rc = flock(dirfd(staging), LOCK_EX);
    for (const struct dirent *entry; rc == 0 && (entry = readdir(staging));)
        if (is_random_name(entry->d_name, FOLDER_PREFIX) && entry->d_type != DT_LNK)
            strings_adopt(others, xasprintf("%s/%s", staging_dir, entry->d_name));
    if (rc < 0 || mkdir(journal->path, 0700) < 0 ||
        (journal->folder = open(journal->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(journal->folder, LOCK_EX | LOCK_NB) < 0)
        rc = err_sys(err, errno, "cannot make %s", journal->path);
    closedir(staging);
    return rc;
}

/* A folder that all users share, such as /tmp or a fresh tmpfs, gets a private one inside it. */
static char *private_place(const char *dir) {
    struct stat status;
    bool shared = stat(dir, &status) == 0 && (status.st_mode & S_ISVTX);
    return shared ? xasprintf("%s/tarn-staging-%u", dir, (unsigned)geteuid()) : xstrdup(dir);
}

int journal_open(struct journal **out, const char *staging_dir, struct store *store,
                 struct err *err) {
    struct journal *journal = xcalloc(1, sizeof *journal);
    journal->store = store;
    char *place = private_place(staging_dir);
    journal->path = xasprintf("%s/%s", place, random_name(FOLDER_PREFIX).name);
    journal->folder = -1;
    struct strings others = {0};
    int rc = make_private_folder(place, err);
    if (rc == 0)
        rc = enter_staging(journal, place, &others, err);
    for (size_t i = 0; i < others.count; i++)
        recover_folder(store, others.items[i]);
    strings_free(&others);
    free(place);
    if (rc < 0) {
        journal_close(journal);
        return err_prefix(err, "the staging folder is unusable (choose one with --staging-dir)");
    }
    *out = journal;
    return 0;
}

void journal_close(struct journal *journal) {
    if (journal->folder >= 0) {
        rmdir(journal->path);
        close(journal->folder);
    }
    free(journal->path);
    free(journal);
}

static int create_in(const struct journal *journal, const struct journal_entry *entry) {
    return openat(journal->folder, entry->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int add_entry(struct journal *journal, const char *prefix, const struct leftover *leftover,
                     struct journal_entry *out, struct err *err) {
    struct buf text = {0};
    entry_encode(journal->store->identity, leftover, &text);
    *out = random_name(prefix);
    int rc = 0;
    int fd = create_in(journal, out);
    /* No fsync: it would hold up the first part behind all that is being staged, and only a power
     * cut can lose the entry. */
    if (fd < 0 || write_fully(fd, text.data, text.length) < 0) {
        rc = err_sys(err, errno, "cannot write to the staging folder %s", journal->path);
        journal_remove(journal, out);
    }
    if (fd >= 0)
        close(fd);
    buf_free(&text);
    return rc;
}

int journal_add(struct journal *journal, const struct leftover *leftover, struct journal_entry *out,
                struct err *err) {
    return add_entry(journal, ENTRY_PREFIX, leftover, out, err);
}

int journal_add_beginning(struct journal *journal, const char *key, struct journal_entry *out,
                          struct err *err) {
    char time[24];
    snprintf(time, sizeof time, "%jd", (intmax_t)journal->store->now_ms(journal->store));
    return add_entry(journal, BEGINNING_PREFIX, &(struct leftover){key, time}, out, err);
}

void journal_remove(struct journal *journal, const struct journal_entry *entry) {
    unlinkat(journal->folder, entry->name, 0);
}

void journal_undo(struct journal *journal, const struct leftover *leftover,
                  const struct journal_entry *entry) {
    struct err err;
    if (undo(journal->store, leftover, &err) < 0)
        warn_of_leftover(leftover, &err);
    else if (entry)
        journal_remove(journal, entry);
}

int journal_make_file(struct journal *journal, int *fd, struct err *err) {
    /* Such a file can still be given a name, if it has to be kept. */
    *fd = openat(journal->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (*fd >= 0)
        return 0;
    struct journal_entry file = random_name(DATA_PREFIX);
    *fd = create_in(journal, &file);
    if (*fd < 0)
        return err_sys(err, errno, "cannot make a file in the staging folder %s", journal->path);
    journal_remove(journal, &file);
    return 0;
}
