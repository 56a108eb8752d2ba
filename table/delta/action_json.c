/* table/delta/action_json.c: actions from a commit or a JSON checkpoint. */
#include "table/delta/action.h"

#include "base/codec/json_scan.h"
#include "base/mem.h"

#include <inttypes.h>
#include <string.h>

/* Which of `texts` holds which field. */
enum { TEXT_PATH, TEXT_STORAGE, TEXT_VECTOR };
enum { TEXT_ID, TEXT_PROPERTIES };
enum { TEXT_OPERATION };

struct parser {
    struct json_scan scan;
    struct json_member member;
    struct buf *texts;
    struct delta_action action;
};

static bool is(const struct json_member *member, const char *name) {
    return strcmp(member->name, name) == 0;
}

static void read_text(struct parser *parser, const char **field, unsigned slot) {
    if (*field)
        json_scan_fail(&parser->scan, "a field comes twice");
    json_scan_string(&parser->scan, &parser->texts[slot]);
    *field = buf_text(&parser->texts[slot]);
}

static void read_integer(struct parser *parser, int64_t *field) {
    if (!json_scan_integer(&parser->scan, field))
        json_scan_fail(&parser->scan, "a field that must be an integer is not");
}

static void read_names(struct parser *parser) {
    struct strings *names = &parser->action.names;
    for (bool inside = false; json_scan_element(&parser->scan, &inside);) {
        struct buf name = {0};
        json_scan_string(&parser->scan, &name);
        /* One past the limit is enough to have the action refused. */
        if (names->count <= DELTA_MAX_NAMES)
            strings_adopt(names, buf_take(&name));
        buf_free(&name);
    }
}

static void read_vector(struct parser *parser) {
    struct delta_vector *vector = &parser->action.vector;
    for (struct json_member member = {0}; json_scan_member(&parser->scan, &member);) {
        if (is(&member, "storageType"))
            read_text(parser, &vector->storage, TEXT_STORAGE);
        else if (is(&member, "pathOrInlineDv"))
            read_text(parser, &vector->text, TEXT_VECTOR);
        else if (is(&member, "offset"))
            read_integer(parser, &vector->offset);
        else
            json_scan_skip(&parser->scan);
    }
}

static void read_configuration(struct parser *parser) {
    struct delta_action *action = &parser->action;
    for (struct json_member member = {0}; json_scan_member(&parser->scan, &member);) {
        enum delta_property property = delta_property_named(member.name);
        /* Only the first two can be a reason to refuse the table. */
        if (property <= PROPERTY_MIRRORS ||
            (property < PROPERTY_COUNT && json_scan_peek(&parser->scan) == SCAN_STRING))
            read_text(parser, &action->properties[property], TEXT_PROPERTIES + property);
        else
            json_scan_skip(&parser->scan);
    }
}

static void read_file_field(struct parser *parser) {
    if (is(&parser->member, "path"))
        read_text(parser, &parser->action.path, TEXT_PATH);
    else if (is(&parser->member, "size"))
        json_scan_integer(&parser->scan, &parser->action.size);
    else if (is(&parser->member, "deletionTimestamp"))
        read_integer(parser, &parser->action.deletion_ms);
    else if (is(&parser->member, "deletionVector"))
        read_vector(parser);
    else if (is(&parser->member, "modificationTime"))
        json_scan_integer(&parser->scan, &parser->action.time_ms);
    else if (is(&parser->member, "dataChange"))
        parser->action.same_data = !json_scan_true(&parser->scan);
    else
        json_scan_skip(&parser->scan);
}

static void read_protocol_field(struct parser *parser) {
    if (is(&parser->member, "minReaderVersion"))
        read_integer(parser, &parser->action.reader_version);
    else if (is(&parser->member, "minWriterVersion"))
        read_integer(parser, &parser->action.writer_version);
    else if (is(&parser->member, "readerFeatures") || is(&parser->member, "writerFeatures"))
        read_names(parser);
    else
        json_scan_skip(&parser->scan);
}

static void read_metadata_field(struct parser *parser) {
    if (is(&parser->member, "id"))
        read_text(parser, &parser->action.id, TEXT_ID);
    else if (is(&parser->member, "partitionColumns"))
        read_names(parser);
    else if (is(&parser->member, "configuration"))
        read_configuration(parser);
    else
        json_scan_skip(&parser->scan);
}

/* A writer may put anything in commitInfo, so only the protocol's own field must be right. */
static void read_commit_field(struct parser *parser) {
    if (is(&parser->member, "inCommitTimestamp"))
        read_integer(parser, &parser->action.in_commit_ms);
    else if (is(&parser->member, "timestamp"))
        json_scan_integer(&parser->scan, &parser->action.time_ms);
    else if (is(&parser->member, "operation") && json_scan_peek(&parser->scan) == SCAN_STRING)
        read_text(parser, &parser->action.operation, TEXT_OPERATION);
    else
        json_scan_skip(&parser->scan);
}

/* An appId is only ever compared, so one that is not sound text is left out. */
static void read_app_id(struct parser *parser) {
    struct json_scan trial = parser->scan;
    json_scan_string(&trial, &parser->texts[TEXT_ID]);
    parser->action.id = trial.fault ? NULL : buf_text(&parser->texts[TEXT_ID]);
    json_scan_skip(&parser->scan);
}

static void read_txn_field(struct parser *parser) {
    if (is(&parser->member, "appId"))
        read_app_id(parser);
    else if (is(&parser->member, "version"))
        json_scan_integer(&parser->scan, &parser->action.version);
    else if (is(&parser->member, "lastUpdated"))
        json_scan_integer(&parser->scan, &parser->action.time_ms);
    else
        json_scan_skip(&parser->scan);
}

static void read_checkpoint_field(struct parser *parser) {
    if (is(&parser->member, "version"))
        read_integer(parser, &parser->action.version);
    else
        json_scan_skip(&parser->scan);
}

static void (*const FIELD_READERS[])(struct parser *) = {
    [ACTION_ADD] = read_file_field,
    [ACTION_REMOVE] = read_file_field,
    [ACTION_CDC] = read_file_field,
    [ACTION_SIDECAR] = read_file_field,
    [ACTION_PROTOCOL] = read_protocol_field,
    [ACTION_METADATA] = read_metadata_field,
    [ACTION_COMMIT_INFO] = read_commit_field,
    [ACTION_CHECKPOINT_METADATA] = read_checkpoint_field,
    [ACTION_TXN] = read_txn_field,
};

static int read_action(struct parser *parser, const struct json_member *name,
                       struct delta_sink sink, struct err *err) {
    size_t kind = 0;
    while (kind < COUNT_OF(FIELD_READERS) && !is(name, delta_action_names[kind]))
        kind++;
    if (kind == COUNT_OF(FIELD_READERS) ||
        (kind == ACTION_COMMIT_INFO && json_scan_peek(&parser->scan) != SCAN_OBJECT)) {
        json_scan_skip(&parser->scan);
        return 0;
    }
    parser->action = delta_action_of(kind);
    parser->member = (struct json_member){0};
    while (json_scan_member(&parser->scan, &parser->member))
        FIELD_READERS[kind](parser);
    if (!parser->scan.fault)
        return delta_action_deliver(&parser->action, sink, err);
    strings_free(&parser->action.names);
    return 0;
}

static uint64_t count_line_ends(const char *at, const char *end) {
    uint64_t count = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

/* `text` is one object with the white space before it, or whatever stands in its place. */
static int parse_object(struct delta_lines *lines, const char *text, size_t length,
                        struct err *err) {
    struct parser parser = {.scan = json_scan_open(text, length), .texts = lines->texts};
    json_scan_peek(&parser.scan);
    uint64_t line = lines->lines_ended + count_line_ends(text, parser.scan.at) + 1;
    lines->lines_ended += count_line_ends(text, text + length);
    if (parser.scan.at == parser.scan.end)
        return 0;
    for (struct json_member name = {0}; json_scan_member(&parser.scan, &name);) {
        lines->action_count++;
        if (read_action(&parser, &name, lines->sink, err) < 0)
            return err_prefix(err, "line %" PRIu64, line);
    }
    if (!json_scan_end(&parser.scan))
        return err_set(err, ERR_CORRUPT, "line %" PRIu64 ": %s", line, parser.scan.fault);
    return 0;
}

static int parse_unfinished(struct delta_lines *lines, struct err *err) {
    int rc = parse_object(lines, buf_text(&lines->unfinished), lines->unfinished.length, err);
    buf_truncate(&lines->unfinished, 0);
    return rc;
}

int delta_lines_feed(struct delta_lines *lines, const char *bytes, size_t length, struct err *err) {
    while (length > 0) {
        size_t part = length;
        bool ended = json_frame_feed(&lines->frame, bytes, &part);
        if (lines->unfinished.length + part > DELTA_MAX_LINE)
            return err_set(err, ERR_UNSUPPORTED,
                           "an action at or after line %" PRIu64 " is longer than %d MiB",
                           lines->lines_ended + 1, DELTA_MAX_LINE >> 20);
        if (ended && lines->unfinished.length == 0) {
            if (parse_object(lines, bytes, part, err) < 0)
                return -1;
        } else {
            buf_add(&lines->unfinished, bytes, part);
            if (ended && parse_unfinished(lines, err) < 0)
                return -1;
        }
        bytes += part;
        length -= part;
    }
    return 0;
}

int delta_lines_end(struct delta_lines *lines, struct err *err) {
    if (parse_unfinished(lines, err) < 0)
        return -1;
    return lines->action_count ? 0 : err_set(err, ERR_CORRUPT, "it is empty");
}

void delta_lines_free(struct delta_lines *lines) {
    buf_free(&lines->unfinished);
    for (size_t i = 0; i < COUNT_OF(lines->texts); i++)
        buf_free(&lines->texts[i]);
}
