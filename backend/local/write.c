#include "backend/local/internal.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { COPY_STEP = 8 << 20, PLAIN_STEP = 256 << 10 };

/* Copies some of the range and returns how much; 0 at the end of the source. */
static ssize_t copy_step(int from, uint64_t from_offset, int to, uint64_t to_offset,
                         uint64_t length) {
    off_t in = (off_t)from_offset, out = (off_t)to_offset;
    ssize_t moved =
        copy_file_range(from, &in, to, &out, length < COPY_STEP ? length : COPY_STEP, 0);
    if (moved > 0)
        return moved;
    /* The kernel does not copy between all file systems. A real error shows here again. */
    char *bytes = xmalloc(PLAIN_STEP);
    moved = pread_fully(from, bytes, length < PLAIN_STEP ? length : PLAIN_STEP, from_offset);
    if (moved > 0 && pwrite_fully(to, bytes, (size_t)moved, to_offset) < 0)
        moved = -1;
    free(bytes);
    return moved;
}

int write_body(struct job *job, const struct store_body *body, int fd, uint64_t offset,
               struct err *err) {
    if (body->bytes)
        return pwrite_fully(fd, body->bytes, body->length, offset) < 0 ? path_error(err, errno) : 0;
    for (uint64_t done = 0; done < body->length;) {
        if (job_check(job, err) < 0)
            return -1;
        ssize_t moved =
            copy_step(body->fd, body->offset + done, fd, offset + done, body->length - done);
        if (moved < 0)
            return path_error(err, errno);
        if (moved == 0)
            return err_set(err, ERR_IO, "the data to write ends early");
        done += (uint64_t)moved;
    }
    return 0;
}

int write_source(struct job *job, const struct store_body *range, int fd, uint64_t offset,
                 struct err *err) {
    const char *key = job->request->write.source_key;
    struct version source;
    if (version_open(job->local, key, job->request->write.source_etag, &source, err) < 0)
        return err_prefix(err, "from %s", key);
    struct store_body body = {
        .fd = source.fd,
        .offset = range ? range->offset : 0,
        .length = range ? range->length : (uint64_t)source.status.st_size,
    };
    int rc = write_body(job, &body, fd, offset, err);
    if (version_check(&source, err) < 0)
        rc = err_prefix(err, "from %s", key);
    /* A copy is how a file is renamed or put in the trash, which must not open it to others. */
    if (rc == 0 && copy_permissions(fd, &source.status, source.fd, NULL) < 0)
        rc = path_error(err, errno);
    close(source.fd);
    return rc;
}

static int put_marker(struct job *job, struct err *err) {
    struct store_request *request = job->request;
    const char *key = request->key;
    struct version existing;
    if (require_path(key, err) < 0)
        return -1;
    if (request->op == STORE_PUT && request->write.body.length > 0)
        return err_set(err, ERR_INVALID, "a folder cannot hold bytes");
    struct store_condition condition = request->write.condition;
    if (condition.if_absent || condition.if_match) {
        bool found = version_open(job->local, key, condition.if_match, &existing, err) == 0;
        if (found)
            close(existing.fd);
        if (found && condition.if_absent)
            return err_set(err, ERR_EXISTS, "the folder exists");
        if (!found && condition.if_match)
            return err_set(err, ERR_STALE, "the folder has changed");
    }
    int folder = open_folder(job->local, key, key_name_offset(key), MISSING_IS_MADE);
    if (folder < 0)
        return path_error(err, errno);
    struct stat status;
    int rc = fstat(folder, &status) < 0 ? path_error(err, errno) : 0;
    if (rc == 0 && request->write.permissions &&
        give_permissions(folder, *request->write.permissions) < 0)
        rc = path_error(err, errno);
    if (rc == 0)
        request->write.result = etag_of(&status);
    close(folder);
    return rc;
}

int local_write(struct job *job, struct err *err) {
    struct store_request *request = job->request;
    if (text_ends_with(request->key, "/"))
        return put_marker(job, err);
    struct draft draft;
    if (draft_open(job->local, request->key, &draft, err) < 0)
        return -1;
    struct store_condition condition = {0};
    int rc =
        give_attributes(job, draft.fd, err) < 0 ? -1 : draft_take_permissions(job, &draft, err);
    if (rc == 0 && request->op == STORE_COPY) {
        rc = write_source(job, NULL, draft.fd, 0, err);
    } else if (rc == 0) {
        condition = request->write.condition;
        rc = write_body(job, &request->write.body, draft.fd, 0, err);
        job->local->bytes_up += request->write.body.length;
    }
    if (rc == 0)
        rc = draft_publish(job, &draft, condition, err);
    draft_close(&draft);
    return rc;
}
