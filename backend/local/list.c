/* Listings in the byte order of keys. A folder sorts as its name and a '/', so a depth-first walk
 * over sorted folders is in key order. Each folder is read and sorted once: between two pages the
 * walk waits as a cursor. A token also holds the last key, in case its cursor was dropped. */
#include "backend/local/internal.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

enum { PAGE_KEYS = 1000, MAX_CURSORS = 32 };
#define CURSOR_LIFETIME_US (60 * SECOND_MS * 1000)

/* One folder on the way down. */
struct level {
    char *path;      /* "" or ends in '/' */
    struct buf text; /* the names, each with its NUL; a folder's ends in '/' */
    const char **names;
    size_t count, position;
    int fd; /* -1 between pages */
    struct level *parent;
};

struct cursor {
    char *token;
    struct level *top;
    int64_t parked_us;
    struct cursor *prev, *next;
};

/* The making of one page. */
struct lister {
    struct local *local;
    const char *prefix, *after;
    bool by_folder;
    struct level *top;
    struct listing *page;
    struct buf key; /* the last that was looked at */
};

static void pop_level(struct level **top) {
    struct level *level = *top;
    *top = level->parent;
    if (level->fd >= 0)
        close(level->fd);
    free(level->path);
    buf_free(&level->text);
    free(level->names);
    free(level);
}

static void pop_all(struct level **top) {
    while (*top)
        pop_level(top);
}

static void cursor_free(struct cursor *cursor) {
    pop_all(&cursor->top);
    free(cursor->token);
    free(cursor);
}

void cursors_free(struct local *local) {
    struct cursor *cursor, *following;
    DL_FOREACH_SAFE (local->cursors, cursor, following) {
        cursor_free(cursor);
    }
}

/* Takes the walk that waits under this token, if any, and drops those that nobody came back for. */
static struct level *resume_walk(struct local *local, const char *token) {
    int64_t now = local->clock->steady_us(local->clock);
    struct level *top = NULL;
    struct cursor *cursor, *following;
    lock_take(&local->lock);
    size_t count;
    DL_COUNT(local->cursors, cursor, count);
    DL_FOREACH_SAFE (local->cursors, cursor, following) {
        if (text_equal(cursor->token, token)) {
            top = cursor->top;
            cursor->top = NULL;
        } else if (count <= MAX_CURSORS && now - cursor->parked_us < CURSOR_LIFETIME_US) {
            continue;
        }
        DL_DELETE(local->cursors, cursor);
        cursor_free(cursor);
        count--;
    }
    lock_release(&local->lock);
    return top;
}

static void park_walk(struct lister *lister) {
    struct local *local = lister->local;
    for (struct level *level = lister->top; level; level = level->parent) {
        if (level->fd >= 0)
            close(level->fd);
        level->fd = -1;
    }
    struct cursor *cursor = xcalloc(1, sizeof *cursor);
    cursor->top = lister->top;
    cursor->parked_us = local->clock->steady_us(local->clock);
    cursor->token = xstrdup(lister->page->next);
    lister->top = NULL;
    lock_take(&local->lock);
    DL_APPEND(local->cursors, cursor);
    lock_release(&local->lock);
}

static bool is_after(const struct lister *lister, const char *key) {
    return !lister->after || strcmp(key, lister->after) > 0;
}

/* A folder counts if the listing starts inside it. */
static bool is_wanted(const struct lister *lister, const char *key, bool folder) {
    if (!text_starts_with(key, lister->prefix))
        return false;
    return is_after(lister, key) ||
           (folder && !lister->by_folder && text_starts_with(lister->after, key));
}

static int folder_error(const char *path, int errnum, struct err *err) {
    path_error(err, errnum);
    return err_prefix(err, "cannot read the folder %s", *path ? path : ".");
}

static mode_t entry_type(int folder, const struct dirent *entry) {
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return DTTOIF(entry->d_type);
    if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return S_IFREG; /* it is looked at again, and the error reported then */
    return status.st_mode & S_IFMT;
}

/* Collects the wanted names. *empty says that the folder holds no file or folder at all. */
static int read_names(const struct lister *lister, struct level *level, bool *empty,
                      struct err *err) {
    DIR *dir = read_folder(fcntl(level->fd, F_DUPFD_CLOEXEC, 0));
    if (!dir)
        return folder_error(level->path, errno, err);
    struct buf key = {0};
    buf_add_text(&key, level->path);
    size_t path_length = key.length;
    *empty = true;
    for (const struct dirent *entry; errno = 0, (entry = readdir(dir));) {
        if (!key_is_path(entry->d_name))
            continue;
        mode_t type = entry_type(level->fd, entry);
        *empty = *empty && type != S_IFDIR && type != S_IFREG;
        buf_truncate(&key, path_length);
        buf_add_text(&key, entry->d_name);
        if (type == S_IFDIR)
            buf_add_char(&key, '/');
        if (is_wanted(lister, key.data, type == S_IFDIR)) {
            buf_add(&level->text, key.data + path_length, key.length - path_length + 1);
            level->count++;
        }
    }
    int rc = errno ? folder_error(level->path, errno, err) : 0;
    closedir(dir);
    buf_free(&key);
    return rc;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_names(struct level *level) {
    level->names = xcalloc(level->count + 1, sizeof *level->names);
    const char *name = level->text.data;
    for (size_t i = 0; i < level->count; i++, name += strlen(name) + 1)
        level->names[i] = name;
    qsort(level->names, level->count, sizeof *level->names, compare_names);
}

/* Opens the top folder. One that is gone is left, as the listing may be older than its removal. */
static int open_top(struct lister *lister, struct err *err) {
    struct level *level = lister->top;
    level->fd = open_folder(lister->local, level->path, strlen(level->path), MISSING_FAILS);
    if (level->fd >= 0)
        return 0;
    if (!means_absent(errno))
        return folder_error(level->path, errno, err);
    if (errno == ELOOP) {
        char *key = xstrndup(level->path, strlen(level->path) - 1);
        strings_add(&lister->page->links, key);
        strings_adopt(&lister->page->skipped, key);
    }
    pop_level(&lister->top);
    return 0;
}

/* Goes into the folder that `key` names. */
static int descend(struct lister *lister, struct err *err) {
    struct level *level = xcalloc(1, sizeof *level), *parent = lister->top;
    level->path = xstrdup(buf_text(&lister->key));
    level->parent = parent;
    lister->top = level;
    if (open_top(lister, err) < 0)
        return -1;
    if (lister->top == parent)
        return 0;
    bool empty = false;
    if (read_names(lister, level, &empty, err) < 0)
        return -1;
    sort_names(level);
    if (empty && *level->path && text_starts_with(level->path, lister->prefix) &&
        is_after(lister, level->path)) {
        struct stat status;
        if (fstat(level->fd, &status) < 0)
            return folder_error(level->path, errno, err);
        listing_add(lister->page, object_of(level->path, &status));
    }
    return 0;
}

static int visit_next_name(struct lister *lister, struct err *err) {
    struct level *level = lister->top;
    const char *name = level->names[level->position++];
    buf_truncate(&lister->key, 0);
    buf_add_text(&lister->key, level->path);
    buf_add_text(&lister->key, name);
    const char *key = lister->key.data;

    struct stat status;
    if (text_ends_with(name, "/")) {
        if (!lister->by_folder)
            return descend(lister, err);
        strings_add(&lister->page->folders, key);
    } else if (fstatat(level->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != ENOENT)
            return folder_error(level->path, errno, err);
    } else if (S_ISREG(status.st_mode)) {
        listing_add(lister->page, object_of(key, &status));
    } else {
        strings_add(&lister->page->skipped, key);
        if (S_ISLNK(status.st_mode))
            strings_add(&lister->page->links, key);
    }
    return 0;
}

static int fill_page(struct job *job, struct lister *lister, struct err *err) {
    unsigned max_keys = job->request->list.max_keys;
    size_t room = max_keys && max_keys < PAGE_KEYS ? max_keys : PAGE_KEYS;
    const struct listing *page = lister->page;
    int rc = 0;
    while (rc == 0 && lister->top) {
        if (lister->top->position == lister->top->count)
            pop_level(&lister->top);
        else if (page->count + page->folders.count >= room || page->skipped.count >= PAGE_KEYS)
            break;
        else if (lister->top->fd < 0)
            rc = open_top(lister, err);
        else
            rc = job_check(job, err) < 0 ? -1 : visit_next_name(lister, err);
    }
    return rc;
}

int local_list(struct job *job, struct err *err) {
    struct store_request *request = job->request;
    const char *token = request->list.token;
    if (token && !strchr(token, ':'))
        return err_set(err, ERR_INVALID, "not a token of this store");
    struct lister lister = {
        .local = job->local,
        .prefix = request->key ? request->key : "",
        .after = token ? strchr(token, ':') + 1 : request->list.start_after,
        .by_folder = request->list.by_folder,
        .top = resume_walk(job->local, token),
        .page = &request->list.page,
    };
    int rc = require_root(job->local, err);
    if (rc == 0 && !lister.top) {
        buf_add(&lister.key, lister.prefix, key_name_offset(lister.prefix));
        if (lister.key.length == 0 || key_is_path(lister.key.data))
            rc = descend(&lister, err);
    }
    if (rc == 0)
        rc = fill_page(job, &lister, err);
    if (rc == 0 && lister.top) {
        lister.page->next =
            xasprintf("%" PRIu64 ":%s", ++job->local->serial, buf_text(&lister.key));
        /* Whoever asks for a few keys at first is only looking whether there are any. */
        if (token || !request->list.max_keys || request->list.max_keys >= PAGE_KEYS)
            park_walk(&lister);
    }
    pop_all(&lister.top);
    buf_free(&lister.key);
    return rc;
}
