/* table/delta/settings.h: what a table's protocol and metaData mean to a vacuum. Pure. */
#pragma once

#include "base/clock.h"
#include "table/delta/action.h"

#define DELTA_DEFAULT_RETENTION_MS (7 * DAY_MS)

/* `{0}` has seen neither action. It owns what it points to. */
struct delta_settings {
    bool has_protocol, has_metadata;
    int64_t reader_version, writer_version;
    struct strings features, partition_columns;
    char *id, *properties[PROPERTY_COUNT]; /* each may be NULL */
    bool uses_data_folder;                 /* the log has added a writer's file under `data/` */
};

/* A protocol or metaData action replaces the one before, whole. Others change nothing. */
void delta_settings_apply(struct delta_settings *settings, const struct delta_action *action);
void delta_settings_free(struct delta_settings *settings);

/* Fails, with the reason, unless it is known that files may be deleted under this protocol. */
int delta_settings_check(const struct delta_settings *settings, struct err *err);
/* Whether a feature says that the table has files which its log does not name. */
bool delta_settings_hide_files(const struct delta_settings *settings);
/* Leaves *ms alone if the property is not set. One that does not parse is an error. */
int delta_settings_interval(const struct delta_settings *settings, enum delta_property property,
                            int64_t *ms, struct err *err);
int delta_settings_retention(const struct delta_settings *settings, int64_t *ms, struct err *err);
/* Whether UniForm keeps metadata of that format, such as "iceberg", beside the log. */
bool delta_settings_mirror(const struct delta_settings *settings, const char *format);
