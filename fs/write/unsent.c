#include "fs/write/unsent.h"

#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define RECORD_VERSION "tarn-unsent 1"
#define RECORD_LIMIT (64 * KIB)

enum { FIELD_VERSION, FIELD_STORE, FIELD_KEY, FIELD_ETAG, FIELD_TOKEN, FIELD_REASON, TEXT_FIELDS };
enum { KIND, ERROR, SIZE, IS_UPDATE, UID, GID, MODE, NUMBER_FIELDS };

struct unsent unsent_copy(const struct unsent *file) {
    struct unsent copy = *file;
    copy.key = xstrdup(file->key);
    copy.etag = xstrdup(file->etag);
    copy.token = xstrdup(file->token);
    copy.reason = xstrdup(file->reason);
    return copy;
}

void unsent_free(struct unsent *file) {
    free(file->key);
    free(file->etag);
    free(file->token);
    free(file->reason);
}

void unsent_list_free(struct unsent_list *list) {
    for (size_t i = 0; i < list->count; i++)
        unsent_free(&list->items[i]);
    free(list->items);
    *list = (struct unsent_list){0};
}

static char *path_of(const char *state_dir, const struct unsent *file, const char *ending) {
    return xasprintf("%s/unsent/%s.%s", state_dir, file->id, ending);
}

static void encode(const struct store *store, const struct unsent *file, struct buf *out) {
    const char *texts[TEXT_FIELDS] = {RECORD_VERSION, store->identity,
                                      file->key,      file->etag ? file->etag : "",
                                      file->token,    file->reason};
    const struct permissions *permissions = &file->permissions;
    const uint64_t numbers[NUMBER_FIELDS] = {
        file->kind,       (uint64_t)file->error, file->size,       file->is_update,
        permissions->uid, permissions->gid,      permissions->mode};
    for (size_t i = 0; i < TEXT_FIELDS; i++)
        buf_add(out, texts[i], strlen(texts[i]) + 1);
    for (size_t i = 0; i < NUMBER_FIELDS; i++) {
        buf_printf(out, "%ju", (uintmax_t)numbers[i]);
        buf_add_char(out, '\0');
    }
}

/* The results point into `text`. */
static int decode(const struct buf *text, const char **identity, struct unsent *out,
                  struct err *err) {
    if (!text_equal(buf_text(text), RECORD_VERSION))
        return err_set(err, ERR_UNSUPPORTED, "this release does not know its format");
    char *texts[TEXT_FIELDS];
    int64_t numbers[NUMBER_FIELDS];
    size_t at = 0;
    for (size_t i = 0; i < TEXT_FIELDS + NUMBER_FIELDS; i++) {
        if (at >= text->length)
            return err_set(err, ERR_CORRUPT, "it is cut short");
        char *field = text->data + at;
        at += strlen(field) + 1;
        if (i < TEXT_FIELDS)
            texts[i] = field;
        else if (!text_to_int64(field, strlen(field), &numbers[i - TEXT_FIELDS]))
            return err_set(err, ERR_CORRUPT, "it is damaged");
    }
    if (at != text->length || numbers[KIND] > UNSENT_CONFLICT || numbers[ERROR] == 0 ||
        numbers[ERROR] > EHWPOISON || !*key_name(texts[FIELD_KEY]))
        return err_set(err, ERR_CORRUPT, "it is damaged");
    *identity = texts[FIELD_STORE];
    *out = (struct unsent){
        .key = texts[FIELD_KEY],
        .etag = *texts[FIELD_ETAG] ? texts[FIELD_ETAG] : NULL,
        .token = texts[FIELD_TOKEN],
        .reason = texts[FIELD_REASON],
        .kind = (enum unsent_kind)numbers[KIND],
        .error = (int)numbers[ERROR],
        .size = (uint64_t)numbers[SIZE],
        .is_update = numbers[IS_UPDATE],
        .permissions = {(uid_t)numbers[UID], (gid_t)numbers[GID], (mode_t)numbers[MODE]},
    };
    return 0;
}

static int copy_bytes(int from, int to, uint64_t size) {
    for (off_t at = 0; (uint64_t)at < size;) {
        ssize_t moved = sendfile(to, from, &at, size - (uint64_t)at);
        if (moved == 0)
            errno = EIO;
        if (moved <= 0)
            return -1;
    }
    return 0;
}

/* On the staging folder's own file system the bytes only get a name, which needs no room. */
static int save_data(const char *path, int fd, uint64_t size, struct err *err) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        return fsync(fd) < 0 ? err_sys(err, errno, "cannot write %s", path) : 0;
    int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rc = 0;
    if (copy < 0 || copy_bytes(fd, copy, size) < 0 || fsync(copy) < 0)
        rc = err_sys(err, errno, "cannot write %s", path);
    if (copy >= 0)
        close(copy);
    return rc;
}

static int save_record(const char *state_dir, const struct store *store, const struct unsent *file,
                       struct err *err) {
    char *draft = path_of(state_dir, file, "draft"), *path = path_of(state_dir, file, "record");
    struct buf text = {0};
    encode(store, file, &text);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rc = 0;
    if (fd < 0 || write_fully(fd, text.data, text.length) < 0 || fsync(fd) < 0 ||
        rename(draft, path) < 0) {
        rc = err_sys(err, errno, "cannot write %s", path);
        unlink(draft);
    }
    if (fd >= 0)
        close(fd);
    buf_free(&text);
    free(draft);
    free(path);
    return rc;
}

int unsent_save(const char *state_dir, const struct store *store, const struct unsent *file, int fd,
                struct err *err) {
    char *folder = xasprintf("%s/unsent", state_dir);
    char *data = unsent_data_path(state_dir, file);
    int rc = make_private_folder(folder, err);
    if (rc == 0 && data && (rc = save_data(data, fd, file->size, err)) < 0)
        unlink(data);
    if (rc == 0)
        rc = save_record(state_dir, store, file, err);
    int entries = rc == 0 ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (entries >= 0) {
        (void)fsync(entries); /* some file systems cannot sync a folder */
        close(entries);
    }
    free(data);
    free(folder);
    return rc;
}

static void load_record(const char *folder, const char *name, const struct store *store,
                        const char *prefix, struct unsent_list *out) {
    char *path = xasprintf("%s/%s", folder, name);
    struct buf text = {0};
    struct unsent file = {0};
    const char *identity = NULL;
    struct err err;
    if (file_read(path, RECORD_LIMIT, &text, &err) < 0 ||
        decode(&text, &identity, &file, &err) < 0) {
        log_warn("passing over the unsent file's record %s: %s", path, err.msg);
    } else if (text_equal(identity, store->identity) && text_starts_with(file.key, prefix)) {
        memcpy(file.id, name, UNSENT_ID_DIGITS);
        *ARRAY_ADD(out->items, out->count) = unsent_copy(&file);
    }
    buf_free(&text);
    free(path);
}

int unsent_load(const char *state_dir, const struct store *store, const char *prefix,
                struct unsent_list *out, struct err *err) {
    char *path = xasprintf("%s/unsent", state_dir);
    DIR *folder = opendir(path);
    int rc = folder || errno == ENOENT ? 0 : err_sys(err, errno, "cannot read %s", path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strspn(entry->d_name, "0123456789abcdef") == UNSENT_ID_DIGITS &&
            text_equal(entry->d_name + UNSENT_ID_DIGITS, ".record"))
            load_record(path, entry->d_name, store, prefix, out);
    if (folder)
        closedir(folder);
    free(path);
    return rc;
}

bool unsent_exists(const char *state_dir, const struct unsent *file) {
    char *path = path_of(state_dir, file, "record");
    bool exists = access(path, F_OK) == 0 || errno != ENOENT;
    free(path);
    return exists;
}

int unsent_remove(const char *state_dir, const struct unsent *file, struct err *err) {
    static const char *const ENDINGS[] = {"record", "data"};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(ENDINGS); i++) {
        char *path = path_of(state_dir, file, ENDINGS[i]);
        if (unlink(path) < 0 && errno != ENOENT)
            rc = err_sys(err, errno, "cannot remove %s", path);
        free(path);
    }
    return rc;
}

char *unsent_data_path(const char *state_dir, const struct unsent *file) {
    return file->kind == UNSENT_INCOMPLETE ? NULL : path_of(state_dir, file, "data");
}
