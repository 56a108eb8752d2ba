/* StarRocks shared-data partitions, judged from the bucket alone. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "table/starrocks/report.h"
#include "table/starrocks/salvage.h"
#include "table/starrocks/surroundings.h"

#include <stdlib.h>
#include <string.h>

#define RETENTION_MS (30 * MINUTE_MS)

const char COORDINATOR_USAGE[] =
    "--visible-version and --min-active-txn describe one StarRocks partition; name exactly one, by "
    "the folder that holds its data/, meta/ and log/";

static bool recognise(const char *key, size_t *root_length) {
    return text_ends_with(key, ".meta") && key_directly_in(key, "meta/", root_length) &&
           lake_name_of(key + *root_length).kind != LAKE_UNKNOWN;
}

static enum key_role log_role(const char *path) {
    return text_starts_with(path, "meta/") && text_ends_with(path, ".meta") ? KEY_VERSION : KEY_LOG;
}

/* A backlog is not listed again around each batch: no version becomes visible without every tablet,
 * so one tablet's newest files tell. All of log/ is watched, since a new log can adopt old files.
 */
static char *make_tip(const char *root, const struct partition *partition) {
    const struct object *newest = partition->metas[0].object;
    struct folder_watch meta = {.prefix = "meta/", .anchor = newest};
    char *stem = xstrndup(newest->key + strlen(root), strlen(newest->key + strlen(root)) - 1);
    char *tablet = xstrndup(stem, strcspn(stem, "_") + 1);
    if (!folder_is_small(&partition->meta_folder)) {
        meta.prefix = tablet;
        meta.start_after = stem;
    }
    struct buf tip = {0};
    folder_watch(&tip, root, &partition->meta_folder, meta);
    folder_watch(&tip, root, &partition->log_folder, (struct folder_watch){.prefix = "log/"});
    free(tablet);
    free(stem);
    return buf_take(&tip);
}

/* `err` is why the partition is refused, and becomes the worst that was met. Returns -1. */
static int salvage(struct format_scan *scan, struct format_table *out, struct err *err) {
    struct faults faults = {.table = out, .worst = *err};
    lake_salvage(scan, &faults);
    *err = faults.worst;
    return -1;
}

static int read_partition(struct format_scan *scan, struct format_table *out, struct err *err) {
    out->retention_ms = RETENTION_MS;
    if (lake_root_is_shared(scan)) {
        err_set(err, ERR_UNSUPPORTED,
                "it has the layout from before StarRocks 3.2, where all partitions of a table "
                "share one folder and their versions cannot be told apart");
        return salvage(scan, out, err);
    }
    struct partition partition;
    int rc = partition_load(scan, out, &partition, err);
    if (rc < 0)
        salvage(scan, out, err);
    if (partition.version_count > 0) {
        out->version = partition.metas[0].name.version;
        out->tip = make_tip(scan->root, &partition);
    }
    out->not_a_table = rc == 0 && partition.version_count == 0 && !out->refused;
    if (rc == 0 && partition.version_count > 0) {
        partition_report(scan, &partition, out);
        if (!out->held && !scan->options.ignore_snapshots)
            rc = lake_find_snapshot(scan, &out->held, err);
    }
    partition_free(&partition);
    return rc;
}

/* A snapshot lies outside the partition, and the tip of a large meta/ leaves locks out. */
static int find_hold(const struct format_scan *scan, char **reason, struct err *err) {
    if (partition_find_lock(scan, reason, err) < 0)
        return -1;
    return *reason || scan->options.ignore_snapshots ? 0 : lake_find_snapshot(scan, reason, err);
}

const struct format format_starrocks = {
    .name = "starrocks",
    .recognise = recognise,
    .markers = (const char *const[]){"meta/", "log/", NULL},
    .data_folders = (const char *const[]){"data/", NULL},
    .data_names = (const char *const[]){"*.dat", NULL},
    .log_role = log_role,
    .read = read_partition,
    .tip_moved = folder_tip_moved,
    .find_hold = find_hold,
    .judge_name = partition_judge_name,
    .free_detail = partition_free_detail,
    .trash_ms = DAY_MS,
    .keeps_to_root = true,
    .has_coordinator = true,
};
