#include "table/digest.h"

#include "base/text.h"
#include "base/units.h"
#include "table/prefetch.h"

#include <string.h>
#include <xxhash.h>

/* How far ahead of use() files are looked up, and how many bytes of memos may wait meanwhile. */
enum { WINDOW_FILES = 64 };
#define WINDOW_BYTES (16 * MIB)

void digest_put_number(struct buf *out, int64_t number) {
    uint64_t rest = (uint64_t)number;
    for (; rest >= 0x80; rest >>= 7)
        buf_add_char(out, (char)(rest | 0x80));
    buf_add_char(out, (char)rest);
}

void digest_put_text(struct buf *out, const void *text, size_t length) {
    buf_add(out, text, length);
    buf_add_char(out, '\0');
}

struct digest digest_of(const struct buf *bytes) {
    const char *start = buf_text(bytes);
    return (struct digest){start, start + bytes->length};
}

bool digest_more(const struct digest *digest) {
    return digest->at < digest->end;
}

int64_t digest_number(struct digest *digest) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && digest_more(digest); shift += 7) {
        unsigned char byte = (unsigned char)*digest->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return (int64_t)number;
}

const char *digest_text(struct digest *digest) {
    const char *text = digest->at;
    const char *nul = memchr(text, '\0', (size_t)(digest->end - text));
    digest->at = nul ? nul + 1 : digest->end;
    return nul ? text : "";
}

struct slot {
    struct buf digest;
    bool remembered;
};

struct run {
    struct format_scan *scan;
    const struct digest_job *job;
    struct prefetch *queue;
    struct slot slots[WINDOW_FILES]; /* a ring, from `finished` to `started` */
    size_t started, finished, waiting_bytes;
};

/* A memo ends with this checksum of the layout's version, the stamp and the content. The content is
 * covered because a name that was lost from a damaged memo would let a needed file go. */
static XXH64_canonical_t seal(const struct digest_job *job, size_t index, const char *bytes,
                              size_t length) {
    uint64_t stamp = job->stamp ? job->stamp(job->context, index) : 0;
    XXH64_canonical_t out;
    XXH64_canonicalFromHash(&out, XXH64(bytes, length, XXH64(&stamp, sizeof stamp, job->version)));
    return out;
}

static bool recall(struct run *run, size_t index, struct buf *out) {
    if (!run->scan->sink->memo_get(run->scan, run->job->objects[index], out) ||
        out->length < sizeof(XXH64_canonical_t))
        return false;
    size_t length = out->length - sizeof(XXH64_canonical_t);
    XXH64_canonical_t want = seal(run->job, index, out->data, length);
    if (memcmp(out->data + length, &want, sizeof want) != 0)
        return false;
    buf_truncate(out, length);
    return true;
}

static void remember(struct run *run, size_t index, struct buf *digest) {
    size_t length = digest->length;
    XXH64_canonical_t sum = seal(run->job, index, buf_text(digest), length);
    buf_add(digest, &sum, sizeof sum);
    run->scan->sink->memo_put(run->scan, run->job->objects[index], digest->data, digest->length);
    buf_truncate(digest, length);
}

static void ask_for(struct run *run, size_t index) {
    const struct object *object = run->job->objects[index];
    if (!run->slots[index % WINDOW_FILES].remembered && object->size <= run->job->max_size)
        prefetch_add(run->queue, object, 0, object->size);
}

static void ask_again(struct run *run, size_t first) {
    prefetch_free(run->queue);
    run->queue = prefetch_new(run->scan->store, run->scan->priority);
    for (size_t i = first; i < run->started; i++)
        ask_for(run, i);
}

static void look_ahead(struct run *run) {
    while (run->started < run->job->count && run->started - run->finished < WINDOW_FILES &&
           run->waiting_bytes < WINDOW_BYTES) {
        struct slot *slot = &run->slots[run->started % WINDOW_FILES];
        slot->remembered = recall(run, run->started, &slot->digest);
        if (!slot->remembered)
            buf_free(&slot->digest);
        run->waiting_bytes += slot->digest.length;
        ask_for(run, run->started++);
    }
}

/* Fails only if the store does; what is wrong with the file goes to `fault`. */
static int fetch_next(struct run *run, struct buf *content, struct err *fault, struct err *err) {
    uint64_t size = run->job->objects[run->finished]->size;
    if (size > run->job->max_size) {
        err_set(fault, ERR_UNSUPPORTED, "it is longer than %s",
                format_size(run->job->max_size).text);
        return 0;
    }
    if (prefetch_take(run->queue, buf_extend(content, size), size, err) == 0)
        return 0;
    if (err->code == ERR_DENIED)
        *fault = *err;
    else if (err->code == ERR_NOT_FOUND || err->code == ERR_STALE)
        err_set(fault, ERR_NOT_FOUND, "it was deleted or replaced while it was being read");
    else
        return -1;
    ask_again(run, run->finished + 1); /* the queue may hold more pieces of this file */
    return 0;
}

static int make_next(struct run *run, struct buf *digest, struct err *fault, struct err *err) {
    struct buf content = {0};
    int rc = fetch_next(run, &content, fault, err);
    if (rc == 0 && fault->code == ERR_NONE &&
        run->job->make(run->job->context, run->finished, &content, digest, fault) == 0)
        remember(run, run->finished, digest);
    buf_free(&content);
    return rc;
}

static int use_next(struct run *run, struct err *err) {
    const struct digest_job *job = run->job;
    struct slot *slot = &run->slots[run->finished % WINDOW_FILES];
    struct err fault;
    fault.code = ERR_NONE;
    run->waiting_bytes -= slot->digest.length;
    if (slot->remembered && job->fits && !job->fits(job->context, digest_of(&slot->digest))) {
        slot->remembered = false;
        buf_free(&slot->digest);
        ask_again(run, run->finished);
    }
    if (!slot->remembered && make_next(run, &slot->digest, &fault, err) < 0)
        return -1;
    if (fault.code != ERR_NONE && fault.code != ERR_DENIED) {
        const char *key = job->objects[run->finished]->key;
        const char *path = text_after(key, run->scan->root);
        err_prefix(&fault, "%s", path ? path : key);
    }
    int rc = job->use(job->context, run->finished++, digest_of(&slot->digest),
                      fault.code == ERR_NONE ? NULL : &fault, err);
    buf_free(&slot->digest);
    return rc;
}

int digest_run(struct format_scan *scan, const struct digest_job *job, struct err *err) {
    struct run run = {.scan = scan, .job = job, .queue = prefetch_new(scan->store, scan->priority)};
    int rc = 0;
    while (rc == 0 && run.finished < job->count) {
        look_ahead(&run);
        rc = use_next(&run, err);
        if (rc == 0)
            rc = scan->sink->step(scan, run.finished, job->count, err);
    }
    for (size_t i = 0; i < WINDOW_FILES; i++)
        buf_free(&run.slots[i].digest);
    prefetch_free(run.queue);
    return rc;
}
