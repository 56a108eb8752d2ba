/* At any one moment, a file goes if metadata at or below the floor names it, and none of these
 * does: the floor's live lists, any list of a later version, a log that stays. The floor only
 * rises, so each file is reported with the time from which that holds. */
#include "table/starrocks/report.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/starrocks/decode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A transaction that has a log. */
struct txn {
    UT_hash_handle hh;
    int64_t id;
    size_t published; /* the first place that names one of its files, or version_count */
};

struct detail {
    int64_t min_active_txn;
    bool any_orphan;
    struct txn *logged; /* by id */
};

struct reporter {
    struct format_scan *scan;
    const struct partition *partition;
    struct detail *detail;
    int64_t *numbers; /* of each place */
    struct buf key;
};

static const char above_floor[] = "a version that may be the visible one, or a later one, names it";

static struct txn *find_txn(const struct detail *detail, int64_t id) {
    struct txn *txn;
    HASH_FIND(hh, detail->logged, &id, sizeof id, txn);
    return txn;
}

static bool has_ended(const struct detail *detail, int64_t txn) {
    return txn != LAKE_NO_ID && detail->min_active_txn != FORMAT_UNSET &&
           txn < detail->min_active_txn;
}

static struct detail *find_transactions(const struct partition *partition, int64_t min_active_txn) {
    struct detail *detail = xcalloc(1, sizeof *detail);
    detail->min_active_txn = min_active_txn;
    for (size_t i = 0; i < partition->log_count; i++) {
        int64_t id = partition->logs[i].name.txn;
        if (id == LAKE_NO_ID || find_txn(detail, id))
            continue;
        struct txn *txn = xmalloc(sizeof *txn);
        *txn = (struct txn){.id = id, .published = partition->version_count};
        HASH_ADD(hh, detail->logged, id, sizeof id, txn);
    }
    for (const struct lake_data *data = partition->data; data; data = data->hh.next) {
        struct txn *txn = find_txn(detail, lake_txn_of(data->name));
        if (txn)
            txn->published = MIN(txn->published, data->first_named);
    }
    return detail;
}

void partition_free_detail(void *detail) {
    if (detail)
        HASH_FREE_ALL(((struct detail *)detail)->logged, free);
    free(detail);
}

static int64_t floor_reaches(const struct reporter *reporter, size_t place) {
    if (place >= reporter->partition->version_count)
        return FORMAT_OPEN;
    return reporter->partition->versions[place].reached_ms;
}

/* The newest version that could need what a floor at `place` does not. */
static int64_t version_before(const struct reporter *reporter, size_t place) {
    return place > 0 ? reporter->numbers[place - 1] : FORMAT_UNSET;
}

/* Transactions do not commit in the order of their ids, and a committed one can wait without limit,
 * so neither a low id nor age settles one. */
static int64_t settled_at(const struct reporter *reporter, const struct lake_file *log) {
    const struct txn *txn = find_txn(reporter->detail, log->name.txn);
    if (!txn)
        return FORMAT_OPEN;
    if (has_ended(reporter->detail, txn->id))
        return log->object->mtime_ms;
    return MAX(log->object->mtime_ms, floor_reaches(reporter, txn->published));
}

static bool links_old_files(const struct lake_file *log) {
    struct digest digest = digest_of(&log->digest);
    for (struct lake_record record; lake_next_record(&digest, &record);)
        if (record.flags & LAKE_LINKS)
            return true;
    return false;
}

/* A schema change or a replication adopts files of any age, so nothing goes until it is settled. */
static char *find_log_hold(const struct reporter *reporter, int64_t *horizon_ms) {
    for (size_t i = 0; i < reporter->partition->log_count; i++) {
        const struct lake_file *log = &reporter->partition->logs[i];
        int64_t settled_ms = links_old_files(log) ? settled_at(reporter, log) : FORMAT_UNSET;
        if (settled_ms == FORMAT_OPEN || log->name.kind == LAKE_VERSION_LOG ||
            log->name.kind == LAKE_REPLICATION_LOG)
            return xasprintf("log/%s shows a schema change or a replication in progress",
                             key_name(log->object->key));
        *horizon_ms = MAX(*horizon_ms, settled_ms);
    }
    return NULL;
}

static char *find_hold(const struct reporter *reporter, int64_t *horizon_ms) {
    const struct partition *partition = reporter->partition;
    int64_t visible = reporter->scan->options.visible_version;
    char *log_hold = find_log_hold(reporter, horizon_ms);
    if (log_hold)
        return log_hold;
    if (partition->lock)
        return xstrdup(partition->lock);
    if (partition->captured)
        return xstrdup("change data capture is on, and reads old versions");
    /* Such a reader goes from ancestor to ancestor, back to a version that only the FE knows. */
    if (partition->chained)
        return xstrdup("its versions name their ancestors, so a reader of changes, such as an "
                       "incremental materialized view, may need any old one");
    for (size_t i = 0; i < partition->version_count; i++)
        if (partition->versions[i].complete &&
            (visible == FORMAT_UNSET || visible == partition->versions[i].number))
            return NULL;
    if (visible != FORMAT_UNSET)
        return xasprintf("--visible-version is %" PRId64 ", but not every tablet has that version",
                         visible);
    return xstrdup("its tablets have no version in common, as after a schema change or a split");
}

static void report_versions(const struct reporter *reporter, struct format_table *out) {
    const struct partition *partition = reporter->partition;
    bool superseded = false;
    for (size_t i = partition->version_count; i-- > 0;) {
        const struct lake_version *version = &partition->versions[i];
        struct format_version report = {
            .version = version->number,
            .time_ms = version->commit_ms ? version->commit_ms : version->written_ms,
            .operation = version->compacted    ? "COMPACTION"
                         : version->number > 1 ? "WRITE"
                                               : "CREATE",
            .replaced_ms = MAX(floor_reaches(reporter, i + 1), 1),
        };
        reporter->scan->sink->version(reporter->scan, &report);
        if (superseded && !version->complete)
            *ARRAY_ADD(out->gaps, out->gap_count) =
                (struct format_gap){version->number, version->number};
        superseded |= version->complete;
        if (version->number == reporter->scan->options.visible_version)
            out->version = version->number;
    }
    out->first_version = partition->versions[0].number;
}

/* When the newest load was committed: a version that is no compaction, and reads a file that none
 * before it names. A copy of the partition may have renewed the files' times, but not the stated
 * ones. */
static int64_t last_load_ms(const struct partition *partition) {
    const struct lake_version *last = NULL;
    for (const struct lake_data *data = partition->data; data; data = data->hh.next) {
        const struct lake_version *version = &partition->versions[data->first_named];
        if (data->live.count > 0 && data->live.items[0].first == data->first_named &&
            !version->compacted && (!last || version > last))
            last = version;
    }
    return last ? MIN(last->commit_ms, last->written_ms) : 0;
}

static const char *data_key(struct reporter *reporter, const char *name) {
    buf_truncate(&reporter->key, 0);
    buf_printf(&reporter->key, "%sdata/%s", reporter->scan->root, name);
    return buf_text(&reporter->key);
}

static void report_data(struct reporter *reporter, const struct lake_data *data) {
    bool deletes = text_ends_with(data->name, ".del") || text_ends_with(data->name, ".delvec");
    struct format_ref ref = {
        .name = data_key(reporter, data->name),
        .kind = deletes ? REF_DELETES : REF_DATA,
        .first = FORMAT_UNSET,
        .last = version_before(reporter, data->free_from),
        .dropped_ms = floor_reaches(reporter, data->free_from),
    };
    if (ref.dropped_ms == FORMAT_OPEN && !data->current)
        ref.reason = above_floor;
    spans_report(reporter->scan, &data->live, reporter->numbers, data->current, ref);
    if (data->live.count == 0 || data->live.items[data->live.count - 1].last + 1 < data->free_from)
        reporter->scan->sink->reference(reporter->scan, &ref);
}

static void report_metadata(const struct reporter *reporter, const struct lake_file *file) {
    struct format_ref ref = {
        .name = file->object->key,
        .kind = REF_METADATA,
        .first = file->name.version,
        .last = file->name.version,
        .dropped_ms = floor_reaches(reporter, file->place + 1),
    };
    if (ref.dropped_ms == FORMAT_OPEN)
        ref.reason = "its version may be the visible one, or is later";
    reporter->scan->sink->reference(reporter->scan, &ref);
}

static void report_log(struct reporter *reporter, const struct lake_file *log) {
    const struct txn *txn = find_txn(reporter->detail, log->name.txn);
    bool by_floor = txn && !has_ended(reporter->detail, txn->id);
    struct format_ref ref = {
        .name = log->object->key,
        .kind = REF_LOG,
        .first = FORMAT_UNSET,
        .last = by_floor ? version_before(reporter, txn->published) : FORMAT_UNSET,
        .dropped_ms = settled_at(reporter, log),
    };
    if (ref.dropped_ms == FORMAT_OPEN)
        ref.reason = "its transaction may still be open";
    reporter->scan->sink->reference(reporter->scan, &ref);

    char *reason = xasprintf("the transaction log log/%s names it", key_name(log->object->key));
    ref.kind = REF_DATA;
    ref.identity = key_name(log->object->key);
    ref.tentative = true;
    ref.reason = reason;
    struct digest digest = digest_of(&log->digest);
    for (struct lake_record record; lake_next_record(&digest, &record);) {
        while (digest_more(&record.needed)) {
            ref.name = data_key(reporter, digest_text(&record.needed));
            reporter->scan->sink->reference(reporter->scan, &ref);
        }
    }
    free(reason);
}

void partition_report(struct format_scan *scan, const struct partition *partition,
                      struct format_table *out) {
    struct reporter reporter = {
        .scan = scan,
        .partition = partition,
        .detail = find_transactions(partition, scan->options.min_active_txn),
        .numbers = xcalloc(partition->version_count, sizeof *reporter.numbers),
    };
    for (size_t i = 0; i < partition->version_count; i++)
        reporter.numbers[i] = partition->versions[i].number;
    reporter.detail->any_orphan = scan->options.any_orphan;
    out->detail = reporter.detail;
    /* The coordinator's word on which transactions have ended needs no later commit to back it. */
    out->written_ms =
        scan->options.min_active_txn == FORMAT_UNSET ? last_load_ms(partition) : FORMAT_OPEN;
    out->held = find_hold(&reporter, &out->horizon_ms);

    scan->sink->restart(scan);
    report_versions(&reporter, out);
    for (const struct lake_data *data = partition->data; data; data = data->hh.next)
        report_data(&reporter, data);
    for (size_t i = 0; i < partition->meta_count; i++)
        report_metadata(&reporter, &partition->metas[i]);
    for (size_t i = 0; i < partition->log_count; i++)
        if (partition->logs[i].digest.length > 0)
            report_log(&reporter, &partition->logs[i]);
    free(reporter.numbers);
    buf_free(&reporter.key);
}

static struct name_verdict judge_data(const struct detail *detail, int64_t txn,
                                      bool orphans_asked) {
    if (detail && has_ended(detail, txn))
        return (struct name_verdict){.kind = orphans_asked ? NAME_ORDINARY : NAME_DEAD};
    const char *reason = NULL;
    if (!detail || find_txn(detail, txn))
        reason = "no metadata names it, but its transaction has a log";
    else if (txn != LAKE_NO_ID && detail->min_active_txn != FORMAT_UNSET)
        reason = "no metadata names it, and its transaction is not below --min-active-txn";
    else if (!orphans_asked && txn == LAKE_NO_ID)
        reason = "nothing names it, but its writer may still be at work; it goes only with "
                 "--orphan-age";
    else if (!orphans_asked)
        reason = "nothing names it, but its transaction may still be open; it goes only with "
                 "--min-active-txn or --orphan-age";
    return (struct name_verdict){.kind = reason ? NAME_UNPROVEN : NAME_ORDINARY, .reason = reason};
}

struct name_verdict partition_judge_name(const struct format_table *table, const char *path,
                                         bool orphans_asked) {
    struct lake_name name = lake_name_of(path);
    if (name.kind == LAKE_SCHEMA || name.kind == LAKE_FIRST_VERSION || name.kind == LAKE_LOCK)
        return (struct name_verdict){.kind = NAME_METADATA};
    if (name.kind == LAKE_DATA) {
        struct name_verdict verdict = judge_data(table->detail, name.txn, orphans_asked);
        if (name.stem_length > 0)
            verdict.kept_with = xasprintf("%.*s.dat", (int)name.stem_length, path);
        return verdict;
    }
    /* These go only if what was read names them. */
    if (name.kind != LAKE_UNKNOWN)
        return (struct name_verdict){.kind = NAME_UNPROVEN,
                                     .reason = "it was not there when the partition was read"};
    /* A newer release may derive a name that no metadata holds, so --orphans any takes none. */
    const struct detail *detail = table->detail;
    enum name_class in_data = detail && detail->any_orphan ? NAME_UNPROVEN : NAME_FOREIGN;
    return (struct name_verdict){.kind = key_name(path) == text_after(path, "data/") ? in_data
                                                                                     : NAME_HIDDEN,
                                 .reason = "its name is none that StarRocks is known to write"};
}
