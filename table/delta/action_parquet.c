/* table/delta/action_parquet.c: actions from a Parquet checkpoint, one in each row.
 * Writers leave out columns and differ in the inner names of lists and maps, so columns are found
 * by name down to the list or map, and by shape below it. */
#include "table/delta/action.h"

#include "base/mem.h"
#include "base/text.h"

#include <string.h>

/* A real row takes more than a byte. */
enum { MAX_ROWS_PER_BYTE = 100 };

enum shape { SHAPE_TEXT, SHAPE_NUMBER, SHAPE_LIST, SHAPE_MAP_KEYS, SHAPE_MAP_VALUES };

enum role {
    ROLE_PATH,
    ROLE_SIZE,
    ROLE_DELETED,
    ROLE_STORAGE,
    ROLE_VECTOR,
    ROLE_OFFSET,
    ROLE_READER,
    ROLE_WRITER,
    ROLE_NAMES,
    ROLE_ID,
    ROLE_KEYS,
    ROLE_VALUES,
    ROLE_TIME,
    ROLE_VERSION,
};

/* An action's columns are together. Its first must exist if the action has any. */
static const struct column_spec {
    enum delta_action_kind kind;
    const char *outer, *name;
    enum shape shape;
    enum role role;
} COLUMNS[] = {
    {ACTION_ADD, NULL, "path", SHAPE_TEXT, ROLE_PATH},
    {ACTION_ADD, NULL, "size", SHAPE_NUMBER, ROLE_SIZE},
    {ACTION_ADD, "deletionVector", "storageType", SHAPE_TEXT, ROLE_STORAGE},
    {ACTION_ADD, "deletionVector", "pathOrInlineDv", SHAPE_TEXT, ROLE_VECTOR},
    {ACTION_ADD, "deletionVector", "offset", SHAPE_NUMBER, ROLE_OFFSET},
    {ACTION_REMOVE, NULL, "path", SHAPE_TEXT, ROLE_PATH},
    {ACTION_REMOVE, NULL, "deletionTimestamp", SHAPE_NUMBER, ROLE_DELETED},
    {ACTION_REMOVE, "deletionVector", "storageType", SHAPE_TEXT, ROLE_STORAGE},
    {ACTION_REMOVE, "deletionVector", "pathOrInlineDv", SHAPE_TEXT, ROLE_VECTOR},
    {ACTION_REMOVE, "deletionVector", "offset", SHAPE_NUMBER, ROLE_OFFSET},
    {ACTION_SIDECAR, NULL, "path", SHAPE_TEXT, ROLE_PATH},
    {ACTION_PROTOCOL, NULL, "minReaderVersion", SHAPE_NUMBER, ROLE_READER},
    {ACTION_PROTOCOL, NULL, "minWriterVersion", SHAPE_NUMBER, ROLE_WRITER},
    {ACTION_PROTOCOL, NULL, "readerFeatures", SHAPE_LIST, ROLE_NAMES},
    {ACTION_PROTOCOL, NULL, "writerFeatures", SHAPE_LIST, ROLE_NAMES},
    {ACTION_METADATA, NULL, "id", SHAPE_TEXT, ROLE_ID},
    {ACTION_METADATA, NULL, "partitionColumns", SHAPE_LIST, ROLE_NAMES},
    {ACTION_METADATA, NULL, "configuration", SHAPE_MAP_KEYS, ROLE_KEYS},
    {ACTION_METADATA, NULL, "configuration", SHAPE_MAP_VALUES, ROLE_VALUES},
    {ACTION_TXN, NULL, "appId", SHAPE_TEXT, ROLE_ID},
    {ACTION_TXN, NULL, "version", SHAPE_NUMBER, ROLE_VERSION},
    {ACTION_TXN, NULL, "lastUpdated", SHAPE_NUMBER, ROLE_TIME},
    {ACTION_CHECKPOINT_METADATA, NULL, "version", SHAPE_NUMBER, ROLE_VERSION},
};

struct column {
    const struct column_spec *spec;
    const struct parquet_cell *cell;
    unsigned action_level; /* the definition level at which the row holds this action */
    bool typed;            /* if not, it may hold only nulls */
};

struct checkpoint {
    struct parquet_reader *reader;
    struct column columns[COUNT_OF(COLUMNS)];
    size_t count;
};

/* A writer that infers its schema makes a plain leaf of whatever was null in every row. */
static const struct parquet_field *child_or_leaf(const struct parquet_footer *footer,
                                                 const struct parquet_field *field,
                                                 const char *name) {
    if (!name || (field && field->type != PARQUET_GROUP))
        return field;
    return parquet_child(footer, field, name);
}

static bool has_shape(const struct parquet_field *field, const struct parquet_field *leaf,
                      enum shape shape) {
    return field->leaf_count == (shape >= SHAPE_MAP_KEYS ? 2 : 1) &&
           leaf->repetition == (shape >= SHAPE_LIST);
}

/* `group` is the action's own field. */
static int choose_column(struct checkpoint *checkpoint, const struct parquet_field *group,
                         const struct column_spec *spec, struct err *err) {
    const struct parquet_footer *footer = parquet_describe(checkpoint->reader);
    const struct parquet_field *parent = child_or_leaf(footer, group, spec->outer);
    const struct parquet_field *field = child_or_leaf(footer, parent, spec->name);
    bool first = spec == COLUMNS || spec[-1].kind != spec->kind;
    if (!field && parent && (first || (spec->outer && spec->shape == SHAPE_TEXT)))
        return err_set(err, ERR_UNSUPPORTED, "column %s has no field %s", parent->path, spec->name);
    if (!field)
        return 0;
    size_t index = spec->shape == SHAPE_MAP_VALUES && field->leaf_count > 1;
    const struct parquet_field *leaf =
        field->leaf_count ? footer->leaves[field->first_leaf + index] : NULL;
    bool shaped = leaf && field != parent && has_shape(field, leaf, spec->shape);
    if (parent->repetition > 0 || (!shaped && field != leaf))
        return err_set(err, ERR_UNSUPPORTED, "column %s has an unknown shape", field->path);
    struct column *column = &checkpoint->columns[checkpoint->count++];
    column->spec = spec;
    column->action_level = group->definition;
    column->typed = shaped && (leaf->type == PARQUET_BYTE_ARRAY) == (spec->shape != SHAPE_NUMBER);
    return parquet_select(checkpoint->reader, leaf, &column->cell, err);
}

static int choose_columns(struct checkpoint *checkpoint, struct err *err) {
    const struct parquet_footer *footer = parquet_describe(checkpoint->reader);
    for (const struct column_spec *spec = COLUMNS; spec < COLUMNS + COUNT_OF(COLUMNS); spec++) {
        const struct parquet_field *group =
            parquet_child(footer, footer->fields, delta_action_names[spec->kind]);
        if (group && choose_column(checkpoint, group, spec, err) < 0)
            return -1;
    }
    /* One part of a checkpoint may hold only actions that name no files. */
    if (checkpoint->count == 0 && !parquet_child(footer, footer->fields, "domainMetadata"))
        return err_set(err, ERR_CORRUPT, "it has none of the columns of a checkpoint");
    return 0;
}

static int check_values(const struct column *column, struct err *err) {
    for (size_t i = 0; i < column->cell->count; i++) {
        const struct parquet_value *value = &column->cell->values[i];
        if (value->present && !column->typed)
            return err_set(err, ERR_UNSUPPORTED, "%s has an unknown type", column->spec->name);
        if (value->text && column->spec->shape <= SHAPE_LIST && column->spec->kind != ACTION_TXN &&
            (strlen(value->text) != value->length || !utf8_valid(value->text)))
            return err_set(err, ERR_CORRUPT, "%s holds a NUL, or is not valid UTF-8",
                           column->spec->name);
    }
    return 0;
}

/* The column of a map's values comes straight after that of its keys. */
static int take_properties(struct delta_action *action, const struct column *column,
                           struct err *err) {
    const struct parquet_cell *keys = column[-1].cell, *values = column->cell;
    if (keys->count != values->count)
        return err_set(err, ERR_CORRUPT, "the table properties do not pair up");
    for (size_t i = 0; i < keys->count; i++) {
        enum delta_property property = delta_property_named(keys->values[i].text);
        if (property < PROPERTY_COUNT)
            action->properties[property] = values->values[i].text;
    }
    return 0;
}

static void take_scalar(struct delta_action *action, enum role role,
                        const struct parquet_value *value) {
    const char **const texts[ROLE_VERSION + 1] = {
        [ROLE_PATH] = &action->path,
        [ROLE_STORAGE] = &action->vector.storage,
        [ROLE_VECTOR] = &action->vector.text,
        [ROLE_ID] = &action->id,
    };
    int64_t *const numbers[ROLE_VERSION + 1] = {
        [ROLE_SIZE] = &action->size,
        [ROLE_DELETED] = &action->deletion_ms,
        [ROLE_OFFSET] = &action->vector.offset,
        [ROLE_READER] = &action->reader_version,
        [ROLE_WRITER] = &action->writer_version,
        [ROLE_TIME] = &action->time_ms,
        [ROLE_VERSION] = &action->version,
    };
    if (texts[role])
        *texts[role] = value->text;
    else if (numbers[role])
        *numbers[role] = value->number;
}

static int take_column(struct delta_action *action, const struct column *column, struct err *err) {
    const struct parquet_cell *cell = column->cell;
    if (check_values(column, err) < 0)
        return -1;
    if (column->spec->role == ROLE_VALUES)
        return take_properties(action, column, err);
    for (size_t i = 0; i < cell->count; i++) {
        if (cell->values[i].present && column->spec->role == ROLE_NAMES)
            strings_add(&action->names, cell->values[i].text);
        else if (cell->values[i].present)
            take_scalar(action, column->spec->role, &cell->values[i]);
    }
    return 0;
}

static bool holds_action(const struct column *column) {
    return column->cell->values[0].definition >= column->action_level;
}

/* Each of an action's columns says whether the row holds it. Where pages have no checksum, their
 * agreement is what shows that no file was lost to damage. */
static int read_action(const struct column *columns, size_t count, struct delta_sink sink,
                       struct err *err) {
    enum delta_action_kind kind = columns->spec->kind;
    for (size_t i = 1; i < count; i++)
        if (holds_action(&columns[i]) != holds_action(columns))
            return err_set(err, ERR_CORRUPT, "the columns of %s disagree about a row",
                           delta_action_names[kind]);
    if (!holds_action(columns))
        return 0;
    struct delta_action action = delta_action_of(kind);
    for (size_t i = 0; i < count; i++) {
        if (take_column(&action, &columns[i], err) < 0) {
            strings_free(&action.names);
            return -1;
        }
    }
    return delta_action_deliver(&action, sink, err);
}

static int read_row(const struct checkpoint *checkpoint, struct delta_sink sink, struct err *err) {
    const struct column *columns = checkpoint->columns;
    for (size_t first = 0, end = 0; first < checkpoint->count; first = end) {
        while (end < checkpoint->count && columns[end].spec->kind == columns[first].spec->kind)
            end++;
        if (read_action(&columns[first], end - first, sink, err) < 0)
            return -1;
    }
    return 0;
}

int delta_check_row_count(const struct parquet_reader *reader, uint64_t size, struct err *err) {
    if ((uint64_t)parquet_describe(reader)->rows / MAX_ROWS_PER_BYTE > size)
        return err_set(err, ERR_UNSUPPORTED, "it claims more than %d rows for each byte",
                       MAX_ROWS_PER_BYTE);
    return 0;
}

static int read_rows(struct checkpoint *checkpoint, uint64_t size, struct delta_sink sink,
                     struct err *err) {
    if (parquet_describe(checkpoint->reader)->rows == 0)
        return 0;
    if (delta_check_row_count(checkpoint->reader, size, err) < 0 ||
        choose_columns(checkpoint, err) < 0)
        return -1;
    int rc = 0;
    while ((rc = parquet_next_row(checkpoint->reader, err)) > 0)
        if (read_row(checkpoint, sink, err) < 0)
            return -1;
    return rc;
}

int delta_read_parquet(const struct parquet_input *input, struct delta_sink sink, struct err *err) {
    struct checkpoint checkpoint = {0};
    if (parquet_open(&checkpoint.reader, input, err) < 0)
        return -1;
    int rc = read_rows(&checkpoint, input->size, sink, err);
    parquet_close(checkpoint.reader);
    return rc;
}
