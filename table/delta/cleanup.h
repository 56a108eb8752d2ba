/* table/delta/cleanup.h: which files of `_delta_log/` only expired versions need. */
#pragma once

#include "table/delta/log.h"
#include "table/delta/settings.h"

/* What a read leaves in `detail`. */
struct delta_detail {
    struct delta_settings settings;
    int64_t lowest_version; /* that any file of the log has */
    struct delta_checkpoint {
        int64_t version, mtime_ms;
    } * checkpoints; /* the complete ones, in order */
    size_t checkpoint_count;
};

/* Takes the settings, and sets the table's `detail` and `log_retention_ms`. */
void delta_describe_log(const struct delta_log *log, struct delta_settings *settings,
                        struct format_table *out);
void delta_free_detail(void *detail);

/* As in struct format. */
void delta_plan_cleanup(const struct format_scan *scan, const struct format_table *table,
                        int64_t oldest_kept, bool verify, struct log_cleanup *out);
bool delta_is_cleaned(const struct log_cleanup *cleanup, const char *path, int64_t mtime_ms,
                      enum ref_kind *goes_as);
