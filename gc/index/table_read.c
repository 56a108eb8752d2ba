#include "gc/index/table_read.h"

#include "backend/scheme.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "gc/discover/finder.h"
#include "gc/discover/roster.h"
#include "gc/index/journal.h"
#include "gc/model/changes.h"
#include "gc/model/rules.h"
#include "table/address.h"
#include "table/catalogs/whereabouts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A writer's own cleanup can take a file away between the reader's listing and its fetch. */
enum { READ_TRIES = 3 };

/* A record's tip starts with how the read ended. With neither, the table must be read again. */
#define TIP_READ "read:"
#define TIP_REFUSED "refused:"
/* Where catalogs were asked, a hash of their answer comes before the format's own tip. The
 * number changes when the reader reports more, since a table that is away has no tip to say so. */
#define TIP_ANSWER "catalogs 2 %016" PRIx64 "\n"
/* If the table's metadata is not in its usual folder, this and the catalog's last pointer replace
 * the format's tip. They outlast a failed read, since nothing in the store leads there. */
#define TIP_AWAY "away "

struct scan {
    struct format_scan public;
    const struct read_terms *terms;
    struct record *record;
    struct journal *journal;
    struct address_book book;
    struct roster_answer answer;
    char *away; /* as after TIP_AWAY, or NULL */
    const char *format;
};

static struct scan *scan_of(struct format_scan *scan) {
    return CONTAINER_OF(scan, struct scan, public);
}

static void on_restart(struct format_scan *scan) {
    journal_restart(scan_of(scan)->journal);
}

static void on_version(struct format_scan *scan, const struct format_version *version) {
    journal_version(scan_of(scan)->journal, version);
}

static void on_reference(struct format_scan *scan, const struct format_ref *ref) {
    journal_ref(scan_of(scan)->journal, JOURNAL_REFERENCE, ref);
}

static void replay(struct format_scan *scan, enum journal_op op, const struct format_ref *ref,
                   struct gc_span versions, int64_t dropped_ms) {
    journal_ref(scan_of(scan)->journal, op,
                &(struct format_ref){.name = ref->name,
                                     .identity = ref->identity,
                                     .kind = ref->kind,
                                     .size = ref->size,
                                     .first = versions.first,
                                     .last = versions.last,
                                     .dropped_ms = dropped_ms});
}

static void on_add(struct format_scan *scan, const struct format_ref *ref, int64_t version) {
    replay(scan, JOURNAL_ADD, ref, (struct gc_span){version, FORMAT_OPEN}, FORMAT_OPEN);
}

static void on_drop(struct format_scan *scan, const struct format_ref *ref, int64_t version,
                    int64_t time_ms) {
    replay(scan, JOURNAL_DROP, ref, (struct gc_span){FORMAT_UNSET, version - 1}, time_ms);
}

static void on_drop_all(struct format_scan *scan, int64_t version, int64_t time_ms) {
    journal_drop_all(scan_of(scan)->journal, version, time_ms);
}

static bool on_memo_get(struct format_scan *scan, const struct object *object, struct buf *out) {
    journal_keep_memo(scan_of(scan)->journal, object->key);
    return record_memo_get(scan_of(scan)->record, object, out);
}

static void on_memo_put(struct format_scan *scan, const struct object *object, const void *bytes,
                        size_t length) {
    journal_keep_memo(scan_of(scan)->journal, object->key);
    record_memo_put(scan_of(scan)->record, object, bytes, length);
}

static enum in_listing on_listed(struct format_scan *scan, const char *key, uint64_t *size) {
    struct inventory *listing = scan_of(scan)->terms->listing;
    if (!listing || !format_is_under(key, scan->root))
        return LISTED_UNKNOWN;
    struct object object;
    if (!inventory_find(listing, key, &object))
        return LISTED_NO;
    if (size)
        *size = object.size;
    object_free(&object);
    return LISTED_YES;
}

static int check_own_side(struct scan *scan, struct err *err) {
    if (scan->terms->listing && inventory_check(scan->terms->listing, err) < 0)
        return -1;
    return journal_check(scan->journal, err) < 0 ? -1 : record_check(scan->record, err);
}

static int on_step(struct format_scan *scan, uint64_t done, uint64_t total, struct err *err) {
    if (check_own_side(scan_of(scan), err) < 0)
        return -1;
    return work_step(scan_of(scan)->terms->work, "reading metadata", done, total, err);
}

static struct expiry_terms on_expiry_terms(struct format_scan *scan, int64_t retention_ms) {
    const struct scan *own = scan_of(scan);
    struct rules rules = rules_for(own->terms->policy, scan->root, own->format, retention_ms);
    return (struct expiry_terms){
        .now_ms = scan->now_ms,
        .retain_ms = rules.retain_ms,
        .asked_ms = rules_for(own->terms->policy, scan->root, own->format, 0).retain_ms,
        .keep_versions = rules.keep_versions};
}

static const struct format_sink index_sink = {
    .restart = on_restart,
    .version = on_version,
    .reference = on_reference,
    .add = on_add,
    .drop = on_drop,
    .drop_all = on_drop_all,
    .memo_get = on_memo_get,
    .memo_put = on_memo_put,
    .listed = on_listed,
    .expiry_terms = on_expiry_terms,
    .step = on_step,
};

/* The record was current at `since_us` or later. */
static void mark_checked(struct gc *gc, const struct table_place *place, struct record *record,
                         const struct work *work, int64_t since_us) {
    int64_t sum = record->numbers.outside_sum;
    if (!table_state_checked(gc->states, place, sum, sum == 0 && record->numbers.addresses == 0,
                             since_us))
        return;
    struct address_range range = {0};
    bool loose = false; /* a path can lead through a link or a mount */
    struct ref_cursor cursor;
    ref_cursor_open(&cursor, record, REFS_OUTSIDE, NULL);
    while (ref_cursor_next(&cursor)) {
        const char *name = buf_text(&cursor.group.name);
        char *address = table_address_of(place, name);
        address_range_add(&range, address);
        loose |= uri_is_local(address);
        free(address);
    }
    ref_cursor_close(&cursor);
    changes_post(gc->changes, work, range, loose);
}

int gc_open_record(struct gc *gc, const struct table_place *place, struct work *work,
                   struct record *record, struct err *err) {
    return record_open(record, gc->index, place->source->store->identity, place->root,
                       place->format->name, work, err);
}

int gc_forget_record(struct gc *gc, struct record *record, const struct work *work,
                     struct err *err) {
    if (record->numbers.outside_sum != 0) {
        finder_note_loss(gc->finder);
        changes_post(gc->changes, work, (struct address_range){0}, false);
    }
    record_forget(record);
    return record_check(record, err);
}

void table_read_free(struct table_read *read) {
    format_table_free(read->format, &read->table);
    *read = (struct table_read){0};
}

void table_address_book(struct address_book *book, const struct source *source, const char *root,
                        const struct gc_policy *policy) {
    struct address_aliases aliases = {policy->mountpoint, policy->locations,
                                      policy->location_prefix};
    address_book_init(book, source->store->url, source->prefix, root, &aliases);
}

static bool fits_book(const struct record *record, const struct address_book *book) {
    return record->numbers.addresses == 0 ||
           record->numbers.addresses == (int64_t)book->fingerprint;
}

static bool fits_policy(const struct record *record, const struct table_place *place,
                        const struct gc_policy *policy) {
    struct address_book book;
    table_address_book(&book, place->source, place->root, policy);
    bool fits = fits_book(record, &book);
    address_book_free(&book);
    return fits;
}

static int call_reader(struct scan *scan, const struct format *format, struct table_read *out,
                       struct err *err) {
    table_read_free(out);
    out->format = format;
    out->table = format_table_new();
    journal_free(scan->journal);
    scan->journal = journal_new();
    const struct record *record = scan->record;
    if (record->state.length > 0 && fits_book(record, &scan->book)) {
        scan->public.state = record->state.data;
        scan->public.state_length = record->state.length;
        scan->book.consulted = record->numbers.addresses != 0;
    } else {
        journal_restart(scan->journal);
    }
    return format->read(&scan->public, &out->table, err);
}

static bool has_answer(const char *tip) {
    return text_starts_with(tip, "catalogs ");
}

static const char *last_pointer(const struct record *record) {
    const char *tip = record->tip ? record->tip : "";
    if (text_starts_with(tip, TIP_READ) || text_starts_with(tip, TIP_REFUSED))
        tip = strchr(tip, ':') + 1;
    if (has_answer(tip) && strchr(tip, '\n'))
        tip = strchr(tip, '\n') + 1;
    return text_after(tip, TIP_AWAY);
}

bool table_needs_catalog(const struct record *record) {
    return last_pointer(record) != NULL;
}

static void note_pointer(struct scan *scan, struct format_table *table) {
    const struct roster_answer *answer = &scan->answer;
    if (answer->facts.unknown || (answer->locator && table->tip)) {
        free(scan->away);
        scan->away = answer->locator && !*table->tip ? xstrdup(answer->locator) : NULL;
    }
    if (scan->away && table->tip) {
        free(table->tip);
        table->tip = xasprintf(TIP_AWAY "%s", scan->away);
    }
}

/* A table that was read from its last pointer keeps what it references, until it has no metadata
 * left. */
static void doubt_last_pointer(const char *pointer, struct format_table *table) {
    free(table->refused);
    table->not_a_table = !table->tip && table->unread == UNREAD_NONE;
    table->refused = table->not_a_table
                         ? NULL
                         : xasprintf("only its catalog knows its current metadata, which was last "
                                     "seen at %s; name it with --catalog",
                                     pointer);
}

static void add_answer(struct roster_answer *answer, struct format_table *table) {
    if (answer->applies && table->tip) {
        char *tip = xasprintf(TIP_ANSWER "%s", roster_answer_hash(answer), table->tip);
        free(table->tip);
        table->tip = tip;
    }
    table->entries = answer->entries;
    answer->entries = (struct catalog_tables){0};
    table->uncatalogued = answer->facts.unknown;
    if (!table->uncatalogued)
        return;
    free(table->held);
    table->held = xasprintf("none of the given catalogs knows it, so nothing in it is deleted%s%s",
                            table->committed_ms > 0 ? "; its last commit was at " : "",
                            table->committed_ms > 0 ? format_time(table->committed_ms).text : "");
}

/* The catalogs come first, so that the listing of the folder has the file to which they point. */
static int ask_and_read(struct gc *gc, const struct table_place *place, struct scan *scan,
                        struct table_read *out, struct err *err) {
    struct roster_answer *answer = &scan->answer;
    if (roster_ask(scan->terms->policy->roster, gc, place, scan->terms->work, answer, err) < 0)
        return -1;
    scan->public.locator = answer->locator || answer->facts.unknown ? answer->locator : scan->away;
    scan->public.catalog = answer->facts;
    int rc = call_reader(scan, place->format, out, err);
    if (rc == 0 && scan->away && !answer->applies)
        doubt_last_pointer(scan->away, &out->table);
    note_pointer(scan, &out->table);
    add_answer(answer, &out->table);
    if (answer->failure.code == ERR_NONE || (rc < 0 && err->code == ERR_CANCELLED))
        return rc;
    *err = answer->failure;
    return -1;
}

/* Turns the reader's failure into a refusal. */
static int run_reader(struct gc *gc, const struct table_place *place, struct scan *scan,
                      struct table_read *out, struct err *err) {
    struct err cause = {0};
    int rc;
    int tries = 0;
    do {
        rc = ask_and_read(gc, place, scan, out, &cause);
    } while (rc < 0 && (cause.code == ERR_NOT_FOUND || cause.code == ERR_STALE) &&
             ++tries < READ_TRIES);
    if (check_own_side(scan, err) < 0)
        return -1;
    if (rc == 0)
        return 0;
    if (cause.code == ERR_CANCELLED) {
        *err = cause;
        return -1;
    }
    text_assign(&out->table.refused, cause.msg);
    out->table.not_a_table = false;
    if (cause.code != ERR_CORRUPT && cause.code != ERR_UNSUPPORTED) {
        out->failure = cause;
        out->table.unread = UNREAD_WITHHELD;
        free(out->table.tip);
        out->table.tip = NULL;
    }
    return 0;
}

static int store_reports(struct scan *scan, struct format_table *table, struct err *err) {
    struct record *record = scan->record;
    struct work *work = scan->terms->work;
    int64_t addresses = scan->book.consulted ? (int64_t)scan->book.fingerprint : 0;
    struct format_table stored = *table;
    stored.tip = table->tip && table->unread == UNREAD_NONE
                     ? xasprintf("%s%s", table->refused ? TIP_REFUSED : TIP_READ, table->tip)
                 : scan->away ? xasprintf(TIP_AWAY "%s", scan->away)
                              : NULL;
    int rc = table->refused ? journal_apply_refused(scan->journal, record, stored.tip, work, err)
                            : journal_apply(scan->journal, record, &stored, addresses, work, err);
    free(stored.tip);
    if (rc < 0 || table->refused)
        return rc;
    if (table->has_file_count && table->file_count != (uint64_t)record->numbers.open_data) {
        table->refused =
            xasprintf("its checksum file counts %" PRIu64 " data files, but its log names %" PRId64,
                      table->file_count, record->numbers.open_data);
        buf_truncate(&record->state, 0);
        record_save(record);
    }
    return record_check(record, err);
}

enum read_status table_read_status(const struct table_read *read) {
    const struct format_table *table = &read->table;
    enum err_code code = read->failure.code;
    if (table->not_a_table)
        return READ_GONE;
    if (!table->refused)
        return READ_WHOLE;
    if (err_may_pass(code) || code == ERR_STALE)
        return READ_FAILED;
    if (table->unread == UNREAD_NONE || (read->format->keeps_to_root && code == ERR_NONE))
        return READ_REFUSED;
    return table->unread == UNREAD_WITHHELD ? READ_WITHHELD : READ_UNDECODED;
}

static void note_status(struct gc *gc, const struct table_place *place, struct record *record,
                        const struct work *work, enum read_status status, int64_t since_us) {
    if (status < READ_UNDECODED) {
        mark_checked(gc, place, record, work, since_us);
        return;
    }
    table_state_set(gc->states, place, STATE_SELF_CONTAINED_US, FORMAT_UNSET);
    table_state_set(gc->states, place, STATE_UNREAD, status);
    table_state_set(gc->states, place, STATE_UNREAD_US, since_us);
    gc->failed_reads++;
}

struct format_scan table_read_scan(const struct table_place *place,
                                   const struct read_terms *terms) {
    const struct gc_policy *policy = terms->policy;
    return (struct format_scan){
        .store = place->source->store,
        .priority = terms->work->priority,
        .root = place->root,
        .source_prefix = place->source->prefix,
        .options = {.any_orphan = policy->any_orphan,
                    .trust_newest_metadata = rules_trust_newest_metadata(policy, place->root),
                    .ignore_snapshots = policy->ignore_snapshots,
                    .visible_version = policy->visible_version,
                    .min_active_txn = policy->min_active_txn},
        .now_ms = terms->now_ms};
}

int table_read_run(struct gc *gc, const struct table_place *place, struct record *record,
                   const struct read_terms *terms, struct table_read *out, struct err *err) {
    struct scan scan = {
        .public = table_read_scan(place, terms),
        .terms = terms,
        .record = record,
        .journal = journal_new(),
        .away = xstrdup(last_pointer(record)),
        .format = place->format->name,
    };
    scan.public.sink = &index_sink;
    scan.public.addresses = &scan.book;
    table_address_book(&scan.book, place->source, place->root, terms->policy);
    int64_t start_us = gc_steady_us(gc);
    int rc = run_reader(gc, place, &scan, out, err);
    if (rc == 0)
        rc = out->table.not_a_table ? gc_forget_record(gc, record, terms->work, err)
                                    : store_reports(&scan, &out->table, err);
    if (rc == 0)
        note_status(gc, place, record, terms->work, table_read_status(out), start_us);
    latency_record(&gc->walk_time, gc_steady_us(gc) - start_us);
    out->numbers = record->numbers;
    journal_free(scan.journal);
    address_book_free(&scan.book);
    roster_answer_free(&scan.answer);
    free(scan.away);
    return rc;
}

int table_tip_moved(struct gc *gc, const struct table_place *place, const struct read_terms *terms,
                    const char *tip, enum tip_look look, bool *moved, struct err *err) {
    struct roster_answer answer = {0};
    int rc = roster_ask(terms->policy->roster, gc, place, terms->work, &answer, err);
    if (rc == 0 && answer.failure.code != ERR_NONE) {
        *err = answer.failure;
        rc = -1;
    }
    char *start = xasprintf(TIP_ANSWER, roster_answer_hash(&answer));
    const char *own = answer.applies ? text_after(tip, start) : has_answer(tip) ? NULL : tip;
    bool away = own && text_starts_with(own, TIP_AWAY);
    *moved = !own || (away && !answer.locator);
    if (rc == 0 && own && !away && !(answer.locator && look == TIP_QUICK))
        rc = place->format->tip_moved(place->source->store, terms->work->priority, place->root, own,
                                      moved, err);
    free(start);
    roster_answer_free(&answer);
    return rc;
}

/* Whether the record is known to be current without a read; if so, *out gets its status. */
static bool is_current(struct gc *gc, const struct table_place *place, struct record *record,
                       const struct read_terms *terms, int64_t since_us, enum read_status *out) {
    int64_t unread = table_state(gc->states, place, STATE_UNREAD);
    if (unread != FORMAT_UNSET) {
        *out = (enum read_status)unread;
        return *out != READ_FAILED && table_state(gc->states, place, STATE_UNREAD_US) > since_us;
    }
    const char *read = record->tip ? text_after(record->tip, TIP_READ) : NULL;
    const char *tip = read || !record->tip ? read : text_after(record->tip, TIP_REFUSED);
    bool asks = terms->policy->roster && place->format == catalog_format();
    if (!tip || has_answer(tip) != asks || !fits_policy(record, place, terms->policy))
        return false;
    *out = read ? READ_WHOLE : READ_REFUSED;
    if (table_state(gc->states, place, STATE_CHECKED_US) > since_us)
        return true;
    /* The cause of a refusal may lie outside the root, where the tip does not show it mended. */
    if (!read && record->numbers.outside_sum != 0)
        return false;
    int64_t start_us = gc_steady_us(gc);
    bool moved;
    struct err ignored; /* the read that follows will meet it again */
    if (table_tip_moved(gc, place, terms, tip, TIP_CAREFUL, &moved, &ignored) < 0 || moved)
        return false;
    mark_checked(gc, place, record, terms->work, start_us);
    return true;
}

int table_read_refresh(struct gc *gc, const struct table_place *place, struct record *record,
                       const struct read_terms *terms, int64_t since_us, enum read_status *out,
                       struct err *why, struct err *err) {
    *why = (struct err){0};
    if (is_current(gc, place, record, terms, MAX(since_us, FORMAT_UNSET), out))
        return record_check(record, err);
    struct table_read read = {0};
    int rc = table_read_run(gc, place, record, terms, &read, err);
    *out = table_read_status(&read);
    *why = read.failure;
    if (why->code == ERR_NONE && read.table.refused)
        err_set(why, ERR_UNSUPPORTED, "%s", read.table.refused);
    table_read_free(&read);
    return rc;
}
