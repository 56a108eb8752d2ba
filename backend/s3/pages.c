/* The paged replies: objects, versions, uploads and parts. A page that is not whole must fail,
 * because a short listing looks like missing files. */
#include "backend/s3/replies.h"

#include "backend/http/xml.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct page_reader {
    struct object_version entry; /* the one being read */
    bool has_size, has_time, blank_etag;
    struct version_page entries;
    struct strings folders;
    char *token, *key_marker;
    bool encoded, truncated, complete;
    const char *flaw;
};

static void replace(char **field, char *text) {
    free(*field);
    *field = text;
}

static void read_entry_field(struct page_reader *reader, const char *name, const char *text) {
    struct object_version *entry = &reader->entry;
    struct err ignored;
    int64_t size = 0;
    if (strcmp(name, "Key") == 0) {
        replace(&entry->object.key, xstrdup(text));
    } else if (strcmp(name, "ETag") == 0) {
        replace(&entry->object.etag, http_read_etag(text));
        reader->blank_etag = strcmp(text, HTTP_BLANK_ETAG) == 0;
    } else if (strcmp(name, "Size") == 0) {
        reader->has_size = text_to_int64(text, strlen(text), &size);
        entry->object.size = (uint64_t)size;
    } else if (strcmp(name, "LastModified") == 0 || strcmp(name, "Initiated") == 0) {
        reader->has_time = parse_time(text, &entry->object.mtime_ms, &ignored) == 0;
    } else if (strcmp(name, "VersionId") == 0 || strcmp(name, "UploadId") == 0 ||
               strcmp(name, "PartNumber") == 0) {
        replace(&entry->id, xstrdup(text));
    } else if (strcmp(name, "IsLatest") == 0) {
        entry->latest = strcmp(text, "true") == 0;
    }
}

/* What each kind of entry must have. */
static const struct entry_kind {
    const char *name;
    bool key, size, time, id;
} ENTRY_KINDS[] = {
    {"Contents", .key = true, .size = true, .time = true},
    {"Version", .key = true, .size = true, .time = true, .id = true},
    {"DeleteMarker", .key = true, .time = true, .id = true},
    {"Upload", .key = true, .id = true},
    {"Part", .size = true},
};

static const struct entry_kind *entry_kind(const char *name) {
    for (size_t i = 0; i < COUNT_OF(ENTRY_KINDS); i++)
        if (strcmp(name, ENTRY_KINDS[i].name) == 0)
            return &ENTRY_KINDS[i];
    return NULL;
}

static void end_entry(struct page_reader *reader, const struct entry_kind *kind) {
    struct object_version *entry = &reader->entry;
    if ((kind->key && !entry->object.key) || (kind->size && !reader->has_size) ||
        (kind->time && !reader->has_time) || (kind->id && !entry->id))
        reader->flaw = "an entry lacks its key, size, time or id";
    if (!entry->object.key)
        entry->object.key = xstrdup("");
    if (!entry->object.etag && reader->blank_etag && !text_ends_with(entry->object.key, "/"))
        entry->object.etag = http_stand_in_etag(entry->object.size, entry->object.mtime_ms);
    if (!entry->object.etag) /* some stores give a marker none */
        entry->object.etag = xstrdup("");
    entry->delete_marker = strcmp(kind->name, "DeleteMarker") == 0;
    *ARRAY_ADD(reader->entries.items, reader->entries.count) = *entry;
    *entry = (struct object_version){0};
    reader->has_size = reader->has_time = reader->blank_etag = false;
}

static void read_page_field(struct page_reader *reader, const char *name, const char *text) {
    const struct entry_kind *kind = entry_kind(name);
    if (kind) {
        end_entry(reader, kind);
    } else if (strcmp(name, "IsTruncated") == 0) {
        reader->truncated = strcmp(text, "true") == 0;
        reader->complete = strcmp(text, "false") == 0;
    } else if (strcmp(name, "EncodingType") == 0) {
        reader->encoded = strcmp(text, "url") == 0;
    } else if (strcmp(name, "NextKeyMarker") == 0) {
        replace(&reader->key_marker, xstrdup(text));
    } else if (text_starts_with(name, "Next") && strcmp(name, "NextMarker") != 0 && *text) {
        replace(&reader->token, xstrdup(text)); /* the token, or the marker of an id or a part */
    }
}

static void on_element(void *context, const char *parent, const char *name, const char *text) {
    struct page_reader *reader = context;
    if (!*parent)
        read_page_field(reader, name, text);
    else if (entry_kind(parent))
        read_entry_field(reader, name, text);
    else if (strcmp(parent, "CommonPrefixes") == 0 && strcmp(name, "Prefix") == 0)
        strings_add(&reader->folders, text);
}

static int read_page(const struct buf *body, const char *root, struct page_reader *reader,
                     struct err *err) {
    if (xml_read(body, root, on_element, reader, err) < 0)
        return -1;
    if (!reader->truncated && !reader->complete)
        reader->flaw = "it does not say whether it is the last";
    if (reader->truncated && !reader->token && !reader->key_marker)
        reader->flaw = "it does not say where the next starts, as ListObjectsV2 requires";
    if (reader->flaw)
        return err_set(err, ERR_TRANSIENT, "a page of the listing is not whole: %s", reader->flaw);
    return 0;
}

static void reader_free(struct page_reader *reader) {
    object_free(&reader->entry.object);
    free(reader->entry.id);
    version_page_free(&reader->entries);
    strings_free(&reader->folders);
    free(reader->token);
    free(reader->key_marker);
}

/* Decodes in place. False, with the key as it was, if it holds a NUL or a bad escape. */
static bool decode_key(const struct page_reader *reader, char *key) {
    if (!reader->encoded)
        return true;
    for (const char *escape = key; (escape = strchr(escape, '%')); escape += 3)
        if (hex_digit(escape[1]) < 0 || hex_digit(escape[2]) < 0 || text_starts_with(escape, "%00"))
            return false;
    for (char *plus = key; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return percent_decode(key);
}

static int compare_objects(const void *a, const void *b) {
    return strcmp(((const struct object *)a)->key, ((const struct object *)b)->key);
}

/* Returns whether the key belongs in the page. One outside the prefix flaws the page. */
static bool admit_key(struct page_reader *reader, char *key, const char *prefix,
                      struct listing *out) {
    if (!decode_key(reader, key)) {
        strings_add(&out->skipped, key);
        return false;
    }
    if (!*key || !text_starts_with(key, prefix))
        reader->flaw = "it holds a key that was not asked for";
    return true;
}

static void move_to_listing(struct page_reader *reader, const char *prefix, struct listing *out) {
    out->seekable = true;
    for (size_t i = 0; i < reader->entries.count; i++) {
        struct object *object = &reader->entries.items[i].object;
        if (!admit_key(reader, object->key, prefix, out))
            continue;
        if (out->count > 0 && compare_objects(&out->objects[out->count - 1], object) >= 0)
            out->seekable = false;
        listing_add(out, *object);
        *object = (struct object){0};
    }
    if (!out->seekable)
        qsort(out->objects, out->count, sizeof *out->objects, compare_objects);
    for (size_t i = 0; i < reader->folders.count; i++)
        if (admit_key(reader, reader->folders.items[i], prefix, out))
            strings_add(&out->folders, reader->folders.items[i]);
    strings_sort(&out->folders);
}

int s3_read_listing(const struct buf *body, const char *prefix, struct listing *out,
                    struct err *err) {
    struct page_reader reader = {0};
    int rc = read_page(body, "ListBucketResult", &reader, err);
    if (rc == 0)
        move_to_listing(&reader, prefix, out);
    if (rc == 0 && reader.truncated && !(out->next = xstrdup(reader.token)))
        reader.flaw = "it has no token for the next";
    if (rc == 0 && reader.flaw)
        rc = err_set(err, ERR_TRANSIENT, "a page of the listing is wrong: %s", reader.flaw);
    reader_free(&reader);
    return rc;
}

int s3_read_versions(const struct buf *body, bool uploads, struct version_page *out,
                     struct err *err) {
    struct page_reader reader = {0};
    int rc = read_page(body, uploads ? "ListMultipartUploadsResult" : "ListVersionsResult", &reader,
                       err);
    bool decoded = !reader.key_marker || decode_key(&reader, reader.key_marker);
    for (size_t i = 0; i < reader.entries.count; i++)
        decoded = decoded && reader.entries.items[i].id &&
                  decode_key(&reader, reader.entries.items[i].object.key);
    if (rc == 0 && !decoded)
        rc = err_set(err, ERR_UNSUPPORTED, "the listing holds a key that is not text");
    if (rc == 0) {
        *out = reader.entries;
        reader.entries = (struct version_page){0};
        if (reader.truncated)
            out->next = xasprintf("%s\n%s", reader.token ? reader.token : "",
                                  reader.key_marker ? reader.key_marker : "");
    }
    reader_free(&reader);
    return rc;
}

int s3_read_parts(const struct buf *body, struct object *upload, char **next, struct err *err) {
    struct page_reader reader = {0};
    int rc = read_page(body, "ListPartsResult", &reader, err);
    for (size_t i = 0; i < reader.entries.count; i++) {
        const struct object *part = &reader.entries.items[i].object;
        upload->size += part->size;
        upload->mtime_ms = part->mtime_ms > 0 ? MAX(upload->mtime_ms, part->mtime_ms) : INT64_MAX;
    }
    *next = rc == 0 && reader.truncated ? xstrdup(reader.token) : NULL;
    reader_free(&reader);
    return rc;
}
