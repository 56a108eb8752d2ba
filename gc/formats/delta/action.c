#include "gc/formats/delta/action.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

const char *const delta_action_names[] = {
    [ACTION_ADD] = "add",
    [ACTION_REMOVE] = "remove",
    [ACTION_CDC] = "cdc",
    [ACTION_SIDECAR] = "sidecar",
    [ACTION_PROTOCOL] = "protocol",
    [ACTION_METADATA] = "metaData",
    [ACTION_COMMIT_INFO] = "commitInfo",
    [ACTION_CHECKPOINT_METADATA] = "checkpointMetadata",
};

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

const char **delta_action_property(struct delta_action *action, const char *key) {
    if (text_equal(key, "delta.deletedFileRetentionDuration"))
        return &action->retention;
    if (text_equal(key, "delta.universalFormat.enabledFormats"))
        return &action->mirrors;
    return NULL;
}

static int check_limits(const struct delta_action *action, struct err *err) {
    const char *const texts[] = {action->path, action->vector.storage, action->vector.text,
                                 action->id,   action->retention,      action->mirrors};
    bool past = action->names.count > DELTA_MAX_NAMES;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        past |= texts[i] && strlen(texts[i]) > DELTA_MAX_TEXT;
    for (size_t i = 0; i < action->names.count; i++)
        past |= strlen(action->names.items[i]) > DELTA_MAX_TEXT;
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
