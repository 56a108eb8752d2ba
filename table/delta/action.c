#include "table/delta/action.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

#define END_OF_9999_MS INT64_C(253402300799000)

const char *const delta_action_names[] = {
    [ACTION_ADD] = "add",
    [ACTION_REMOVE] = "remove",
    [ACTION_CDC] = "cdc",
    [ACTION_SIDECAR] = "sidecar",
    [ACTION_PROTOCOL] = "protocol",
    [ACTION_METADATA] = "metaData",
    [ACTION_COMMIT_INFO] = "commitInfo",
    [ACTION_TXN] = "txn",
    [ACTION_CHECKPOINT_METADATA] = "checkpointMetadata",
};

const char *const delta_property_names[PROPERTY_COUNT] = {
    [PROPERTY_RETENTION] = "delta.deletedFileRetentionDuration",
    [PROPERTY_MIRRORS] = "delta.universalFormat.enabledFormats",
    [PROPERTY_COLUMN_MAPPING] = "delta.columnMapping.mode",
    [PROPERTY_RANDOM_PREFIXES] = "delta.randomizeFilePrefixes",
    [PROPERTY_PREFIX_LENGTH] = "delta.randomPrefixLength",
    [PROPERTY_TXN_RETENTION] = "delta.setTransactionRetentionDuration",
    [PROPERTY_LOG_RETENTION] = "delta.logRetentionDuration",
    [PROPERTY_LOG_CLEANUP] = "delta.enableExpiredLogCleanup",
    [PROPERTY_PROTECTED_BEFORE] = "delta.requireCheckpointProtectionBeforeVersion",
};

int64_t delta_time(int64_t ms) {
    return MIN(MAX(ms, 0), END_OF_9999_MS);
}

struct delta_action delta_action_of(enum delta_action_kind kind) {
    return (struct delta_action){
        .kind = kind,
        .size = DELTA_ABSENT,
        .deletion_ms = DELTA_ABSENT,
        .vector.offset = DELTA_ABSENT,
        .reader_version = DELTA_ABSENT,
        .writer_version = DELTA_ABSENT,
        .time_ms = DELTA_ABSENT,
        .in_commit_ms = DELTA_ABSENT,
        .version = DELTA_ABSENT,
    };
}

enum delta_property delta_property_named(const char *key) {
    enum delta_property property = 0;
    while (property < PROPERTY_COUNT && !text_equal(key, delta_property_names[property]))
        property++;
    return property;
}

static bool is_too_long(const char *text) {
    return text && strlen(text) > DELTA_MAX_TEXT;
}

static int check_limits(const struct delta_action *action, struct err *err) {
    bool past = action->names.count > DELTA_MAX_NAMES || is_too_long(action->path) ||
                is_too_long(action->vector.storage) || is_too_long(action->vector.text) ||
                is_too_long(action->id);
    for (size_t i = 0; i < PROPERTY_COUNT; i++)
        past |= is_too_long(action->properties[i]);
    for (size_t i = 0; i < action->names.count; i++)
        past |= is_too_long(action->names.items[i]);
    if (past)
        return err_set(err, ERR_UNSUPPORTED,
                       "the %s action is past the limits of %d bytes a field and %d names a list",
                       delta_action_names[action->kind], DELTA_MAX_TEXT, DELTA_MAX_NAMES);
    return 0;
}

static int check(const struct delta_action *action, struct err *err) {
    if (action->kind <= ACTION_SIDECAR && (!action->path || !*action->path))
        return err_set(err, ERR_CORRUPT, "the %s action has no path",
                       delta_action_names[action->kind]);
    if (!action->vector.storage != !action->vector.text)
        return err_set(err, ERR_CORRUPT, "the deletion vector of %s is incomplete", action->path);
    if (action->kind == ACTION_PROTOCOL &&
        (action->reader_version < 0 || action->writer_version < 0))
        return err_set(err, ERR_CORRUPT, "the protocol action lacks a version");
    return check_limits(action, err);
}

int delta_action_deliver(struct delta_action *action, struct delta_sink sink, struct err *err) {
    int rc = check(action, err) < 0 ? -1 : sink.take(sink.context, action, err);
    strings_free(&action->names);
    return rc;
}
