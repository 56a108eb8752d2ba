#include "table/starrocks/decode.h"

#include "table/starrocks/lake.pb-c.h"
#include "table/starrocks/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_LENGTH = 1024 };
#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

static int add_name(struct buf *out, ProtobufCBinaryData name, struct err *err) {
    if (name.len == 0 || name.len > MAX_NAME_LENGTH || memchr(name.data, '/', name.len) ||
        memchr(name.data, '\0', name.len))
        return err_set(err, ERR_CORRUPT, "it holds a file name that is empty or not a plain name");
    digest_put_text(out, name.data, name.len);
    return 0;
}

static int add_names(struct buf *out, const ProtobufCBinaryData *names, size_t count,
                     struct err *err) {
    for (size_t i = 0; i < count; i++)
        if (add_name(out, names[i], err) < 0)
            return -1;
    return 0;
}

/* The names of a segment's vector indexes are stored nowhere: they follow from its own. */
static int add_vector_indexes(struct buf *out, const Lake__Segment *segment,
                              ProtobufCBinaryData name, struct err *err) {
    size_t stem = name.len;
    if (stem > strlen(".dat") && memcmp(name.data + stem - strlen(".dat"), ".dat", 4) == 0)
        stem -= strlen(".dat");
    for (size_t i = 0; i < segment->n_vector_index_ids; i++) {
        buf_add(out, name.data, stem);
        if (segment->has_vector_index_uid)
            buf_printf(out, "_%" PRId64, segment->vector_index_uid);
        buf_printf(out, "_%" PRId64 ".vi%c", segment->vector_index_ids[i], '\0');
        if (out->length > LAKE_MAX_FILE_BYTES)
            return err_set(err, ERR_UNSUPPORTED, "it names too many vector indexes");
    }
    return 0;
}

/* Old writers name segments in one list and new ones in another; some fill both. */
static int add_segments(struct buf *out, const Lake__Rowset *rowset, struct err *err) {
    if (add_names(out, rowset->segment_names, rowset->n_segment_names, err) < 0)
        return -1;
    for (size_t i = 0; i < rowset->n_segments; i++) {
        const Lake__Segment *segment = rowset->segments[i];
        bool listed = !segment->has_name && i < rowset->n_segment_names;
        ProtobufCBinaryData name = listed ? rowset->segment_names[i] : segment->name;
        if ((!listed && add_name(out, name, err) < 0) ||
            add_vector_indexes(out, segment, name, err) < 0)
            return -1;
    }
    return 0;
}

/* Adds the names that the message holds itself, without those of the messages inside it. */
static int add_own_names(void *context, const ProtobufCMessage *message, struct err *err) {
    struct buf *out = context;
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &lake__rowset__descriptor)
        return add_segments(out, (const Lake__Rowset *)message, err);
    if (type == &lake__del_file__descriptor)
        return add_name(out, ((const Lake__DelFile *)message)->name, err);
    if (type == &lake__file__descriptor)
        return add_name(out, ((const Lake__File *)message)->name, err);
    if (type == &lake__sstable__descriptor)
        return add_name(out, ((const Lake__Sstable *)message)->name, err);
    if (type == &lake__index__descriptor)
        return add_name(out, ((const Lake__Index *)message)->name, err);
    if (type == &lake__column_group__descriptor) {
        const Lake__ColumnGroup *group = (const Lake__ColumnGroup *)message;
        return add_names(out, group->names, group->n_names, err);
    }
    if (type == &lake__write__descriptor) {
        const Lake__Write *write = (const Lake__Write *)message;
        if (add_names(out, write->del_names, write->n_del_names, err) < 0)
            return -1;
        return add_names(out, write->rewritten_names, write->n_rewritten_names, err);
    }
    return 0;
}

static void put_list(struct buf *out, const struct buf *names) {
    digest_put_number(out, (int64_t)names->length);
    buf_add(out, buf_text(names), names->length);
}

static struct digest take_list(struct digest *digest) {
    uint64_t length = (uint64_t)digest_number(digest);
    struct digest list = *digest;
    if (length < (uint64_t)(list.end - list.at))
        list.end = list.at + length;
    digest->at = list.end;
    return list;
}

/* Appends `head`, with the names in two messages; `garbage` may be NULL. */
static int put_record(struct buf *out, struct lake_record head, const ProtobufCMessage *needed,
                      const ProtobufCMessage *garbage, struct err *err) {
    struct buf needed_names = {0}, garbage_names = {0};
    int rc = lake_message_walk(needed, add_own_names, &needed_names, err);
    if (rc == 0 && garbage)
        rc = lake_message_walk(garbage, add_own_names, &garbage_names, err);
    if (rc == 0 && out->length + needed_names.length + garbage_names.length > LAKE_MAX_FILE_BYTES)
        rc = err_set(err, ERR_UNSUPPORTED, "it names too many files");
    if (rc == 0) {
        digest_put_number(out, head.tablet);
        digest_put_number(out, head.commit_ms);
        digest_put_number(out, head.flags);
        put_list(out, &needed_names);
        put_list(out, &garbage_names);
    }
    buf_free(&needed_names);
    buf_free(&garbage_names);
    return rc;
}

bool lake_next_record(struct digest *digest, struct lake_record *out) {
    if (!digest_more(digest))
        return false;
    out->tablet = digest_number(digest);
    out->commit_ms = digest_number(digest);
    out->flags = (unsigned)digest_number(digest);
    out->needed = take_list(digest);
    out->garbage = take_list(digest);
    return true;
}

static bool id_agrees(bool present, int64_t id, int64_t named) {
    return present && id >= 0 && (named == LAKE_NO_ID || id == named);
}

static int put_tablet(const Lake__Tablet *tablet, int64_t id, int64_t version, struct buf *out,
                      struct err *err) {
    if (!id_agrees(tablet->has_id, tablet->id, id) ||
        !id_agrees(tablet->has_version, tablet->version, version))
        return err_set(err, ERR_CORRUPT, "its tablet id or version differs from its name");
    /* A bare message that was cut between two fields still parses. This field comes late. */
    if (version > 1 && !tablet->has_commit_time)
        return err_set(err, ERR_CORRUPT, "it has no commit time, so it may have been cut short");
    if (tablet->commit_time < 0 || tablet->commit_time > LAST_SECOND)
        return err_set(err, ERR_CORRUPT, "its commit time is out of range");

    Lake__Tablet needed = *tablet, garbage = LAKE__TABLET__INIT;
    needed.n_compaction_inputs = needed.n_orphan_files = 0;
    garbage.compaction_inputs = tablet->compaction_inputs;
    garbage.n_compaction_inputs = tablet->n_compaction_inputs;
    garbage.orphan_files = tablet->orphan_files;
    garbage.n_orphan_files = tablet->n_orphan_files;
    struct lake_record head = {
        .tablet = tablet->id,
        .commit_ms = tablet->commit_time * SECOND_MS,
        .flags = (tablet->n_compaction_inputs > 0 ? LAKE_COMPACTED : 0U) |
                 (tablet->n_change_capture > 0 ? LAKE_CAPTURED : 0U) |
                 (tablet->n_ancestors > 0 ? LAKE_CHAINED : 0U),
    };
    return put_record(out, head, &needed.base, &garbage.base, err);
}

static int decode_tablet(struct lake_bytes bytes, int64_t id, int64_t version, struct buf *out,
                         struct err *err) {
    Lake__Tablet *tablet = lake_message_unpack(&lake__tablet__descriptor, bytes, err);
    int rc = tablet ? put_tablet(tablet, id, version, out, err) : -1;
    lake_message_free(tablet);
    return rc;
}

static int by_page_tablet(const void *a, const void *b) {
    int64_t left = (*(Lake__PageEntry *const *)a)->tablet;
    int64_t right = (*(Lake__PageEntry *const *)b)->tablet;
    return (left > right) - (left < right);
}

static int by_checksum_tablet(const void *a, const void *b) {
    int64_t left = (*(Lake__ChecksumEntry *const *)a)->tablet;
    int64_t right = (*(Lake__ChecksumEntry *const *)b)->tablet;
    return (left > right) - (left < right);
}

static int decode_pages(Lake__Bundle *bundle, struct lake_bytes pages, int64_t version,
                        struct buf *out, struct err *err) {
    if (bundle->n_pages == 0)
        return err_set(err, ERR_CORRUPT, "the bundle has no tablets");
    qsort(bundle->pages, bundle->n_pages, sizeof(Lake__PageEntry *), by_page_tablet);
    if (bundle->n_checksums > 0)
        qsort(bundle->checksums, bundle->n_checksums, sizeof(Lake__ChecksumEntry *),
              by_checksum_tablet);
    size_t unclaimed = pages.length, checked = 0;
    for (size_t i = 0; i < bundle->n_pages; i++) {
        const Lake__PageEntry *entry = bundle->pages[i];
        if (entry->n_page != 1 || entry->tablet < 0 ||
            (i > 0 && entry->tablet == bundle->pages[i - 1]->tablet))
            return err_set(err, ERR_CORRUPT, "the bundle's list of tablets is malformed");
        const Lake__Page *place = entry->page[0];
        if (place->size > unclaimed || place->offset > pages.length - place->size)
            return err_set(err, ERR_CORRUPT, "a page overlaps the footer or another page");
        unclaimed -= place->size;
        struct lake_bytes page = {pages.data + place->offset, place->size};
        if (checked < bundle->n_checksums && bundle->checksums[checked]->tablet == entry->tablet &&
            bundle->checksums[checked++]->adler != lake_checksum(page))
            return err_set(err, ERR_CORRUPT, "the checksum of tablet %" PRId64 " is wrong",
                           entry->tablet);
        if (decode_tablet(page, entry->tablet, version, out, err) < 0)
            return err_prefix(err, "tablet %" PRId64, entry->tablet);
    }
    if (checked < bundle->n_checksums)
        return err_set(err, ERR_CORRUPT, "the bundle has a checksum without a page");
    return 0;
}

static int decode_bundle(struct lake_bytes file, int64_t version, struct buf *out,
                         struct err *err) {
    struct lake_bytes footer, pages;
    if (lake_frame_bundle(file, &footer, &pages, err) < 0)
        return -1;
    Lake__Bundle *bundle = lake_message_unpack(&lake__bundle__descriptor, footer, err);
    int rc = bundle ? decode_pages(bundle, pages, version, out, err) : -1;
    lake_message_free(bundle);
    return rc;
}

static int put_log(const Lake__Log *log, const struct lake_name *name, struct buf *out,
                   struct err *err) {
    if (!id_agrees(log->has_tablet, log->tablet, name->tablet) ||
        !id_agrees(log->has_txn, log->txn, name->txn))
        return err_set(err, ERR_CORRUPT, "its tablet or transaction id differs from its name");
    struct lake_record head = {
        .tablet = log->tablet,
        .flags = log->n_schema_change > 0 || log->n_replication > 0 ? LAKE_LINKS : 0U,
    };
    return put_record(out, head, &log->base, NULL, err);
}

static int decode_log(struct lake_bytes bytes, const struct lake_name *name, struct buf *out,
                      struct err *err) {
    Lake__Log *log = lake_message_unpack(&lake__log__descriptor, bytes, err);
    int rc = log ? put_log(log, name, out, err) : -1;
    lake_message_free(log);
    return rc;
}

static int decode_logs(struct lake_bytes bytes, const struct lake_name *name, struct buf *out,
                       struct err *err) {
    Lake__CombinedLog *all = lake_message_unpack(&lake__combined_log__descriptor, bytes, err);
    int rc = all ? 0 : -1;
    for (size_t i = 0; rc == 0 && i < all->n_logs; i++)
        rc = put_log(all->logs[i], name, out, err);
    lake_message_free(all);
    return rc;
}

int lake_decode(const struct lake_name *name, struct lake_bytes file, struct buf *out,
                struct err *err) {
    if (name->kind == LAKE_BUNDLE)
        return decode_bundle(file, name->version, out, err);
    struct lake_bytes message;
    bool combined;
    if (lake_frame_single(file, &message, &combined, err) < 0)
        return -1;
    if (combined && name->kind != LAKE_VERSION_LOG)
        return err_set(err, ERR_CORRUPT, "its header is that of another kind of file");
    if (combined || name->kind == LAKE_COMBINED_LOG)
        return decode_logs(message, name, out, err);
    if (name->kind == LAKE_TABLET || name->kind == LAKE_FIRST_VERSION)
        return decode_tablet(message, name->tablet, name->version, out, err);
    return decode_log(message, name, out, err);
}
