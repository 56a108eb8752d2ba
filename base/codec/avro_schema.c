#include "base/codec/avro_schema.h"

#include "base/mem.h"
#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct avro_schema *schema;
    json_t *named; /* full name -> index in schema->types */
    struct err *err;
};

static const struct {
    const char *name;
    struct avro_type type;
} primitives[] = {
    {"null", {.shape = SHAPE_NULL}},
    {"boolean", {.shape = SHAPE_FIXED, .size = 1}},
    {"int", {.shape = SHAPE_NUMBER}},
    {"long", {.shape = SHAPE_NUMBER}},
    {"float", {.shape = SHAPE_FIXED, .size = 4}},
    {"double", {.shape = SHAPE_FIXED, .size = 8}},
    {"bytes", {.shape = SHAPE_BYTES}},
    {"string", {.shape = SHAPE_BYTES}},
};

enum { MAX_NAME_LENGTH = 1024 };

/* Each parse function gives NULL once it has set the error. `space` is the enclosing namespace. */
static const struct avro_type *parse_type(struct parser *parser, const json_t *json,
                                          const char *space, unsigned depth);

static const struct avro_type *malformed(struct parser *parser, const char *what) {
    err_set(parser->err, ERR_CORRUPT, "the Avro schema has %s", what);
    return NULL;
}

static const char *text_member(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static struct avro_type *new_type(struct parser *parser, enum avro_shape shape) {
    struct avro_type *type = xcalloc(1, sizeof *type);
    type->shape = shape;
    *ARRAY_ADD(parser->schema->types, parser->schema->type_count) = type;
    return type;
}

static char *full_name(const char *name, const char *space) {
    return strchr(name, '.') || !*space ? xstrdup(name) : xasprintf("%s.%s", space, name);
}

static const struct avro_type *find_type(struct parser *parser, const char *name,
                                         const char *space) {
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (text_equal(name, primitives[i].name))
            return &primitives[i].type;
    char *full = full_name(name, space);
    const json_t *index = json_object_get(parser->named, full);
    free(full);
    if (!index)
        index = json_object_get(parser->named, name);
    if (index)
        return parser->schema->types[json_integer_value(index)];
    err_set(parser->err, ERR_UNSUPPORTED, "the Avro schema has the unknown type \"%s\"", name);
    return NULL;
}

static struct avro_member *add_member(struct parser *parser, struct avro_type *owner,
                                      const json_t *json, const char *space, unsigned depth) {
    const struct avro_type *type = parse_type(parser, json, space, depth + 1);
    if (!type)
        return NULL;
    struct avro_member *member = ARRAY_ADD(owner->members, owner->member_count);
    member->type = type;
    member->id = -1;
    return member;
}

static const struct avro_type *parse_fields(struct parser *parser, struct avro_type *record,
                                            const json_t *fields, const char *space,
                                            unsigned depth) {
    if (!json_is_array(fields))
        return malformed(parser, "a record without fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const char *name = text_member(field, "name");
        if (!name)
            return malformed(parser, "a field without a name");
        struct avro_member *member =
            add_member(parser, record, json_object_get(field, "type"), space, depth);
        if (!member)
            return NULL;
        member->name = xstrdup(name);
        const json_t *id = json_object_get(field, "field-id");
        if (json_is_integer(id))
            member->id = json_integer_value(id);
    }
    return record;
}

static const struct avro_type *parse_named(struct parser *parser, const json_t *json,
                                           enum avro_shape shape, const char *space,
                                           unsigned depth) {
    const char *name = text_member(json, "name");
    const char *own_space = text_member(json, "namespace");
    if (!name)
        return malformed(parser, "a record, enum or fixed without a name");
    if (strlen(name) + strlen(own_space ? own_space : space) > MAX_NAME_LENGTH)
        return malformed(parser, "a name that is too long");
    char *full = full_name(name, own_space ? own_space : space);
    json_object_set_new(parser->named, full, json_integer((json_int_t)parser->schema->type_count));
    struct avro_type *type = new_type(parser, shape);
    const struct avro_type *result = type;

    if (shape == SHAPE_FIXED) {
        const json_t *size = json_object_get(json, "size");
        if (json_is_integer(size) && json_integer_value(size) >= 0)
            type->size = (uint64_t)json_integer_value(size);
        else
            result = malformed(parser, "a fixed without a size");
    } else if (shape == SHAPE_RECORD) {
        char *dot = strrchr(full, '.');
        *(dot ? dot : full) = '\0';
        result = parse_fields(parser, type, json_object_get(json, "fields"), full, depth);
    }
    free(full);
    return result;
}

static const struct avro_type *parse_object(struct parser *parser, const json_t *json,
                                            const char *space, unsigned depth) {
    const char *kind = text_member(json, "type");
    if (text_equal(kind, "record") || text_equal(kind, "error"))
        return parse_named(parser, json, SHAPE_RECORD, space, depth);
    if (text_equal(kind, "enum"))
        return parse_named(parser, json, SHAPE_NUMBER, space, depth);
    if (text_equal(kind, "fixed"))
        return parse_named(parser, json, SHAPE_FIXED, space, depth);
    bool array = text_equal(kind, "array");
    if (!array && !text_equal(kind, "map"))
        return parse_type(parser, json_object_get(json, "type"), space, depth + 1);
    struct avro_type *type = new_type(parser, array ? SHAPE_ARRAY : SHAPE_MAP);
    const json_t *item = json_object_get(json, array ? "items" : "values");
    return add_member(parser, type, item, space, depth) ? type : NULL;
}

static const struct avro_type *parse_type(struct parser *parser, const json_t *json,
                                          const char *space, unsigned depth) {
    if (depth > AVRO_MAX_DEPTH) {
        err_set(parser->err, ERR_UNSUPPORTED, "the Avro schema is nested more than %d deep",
                AVRO_MAX_DEPTH);
        return NULL;
    }
    if (json_is_string(json))
        return find_type(parser, json_string_value(json), space);
    if (json_is_object(json))
        return parse_object(parser, json, space, depth);
    if (!json_is_array(json))
        return malformed(parser, "a type that is missing or malformed");
    struct avro_type *type = new_type(parser, SHAPE_UNION);
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!add_member(parser, type, json_array_get(json, i), space, depth))
            return NULL;
    return type;
}

int avro_schema_parse(const char *text, size_t length, struct avro_schema *out, struct err *err) {
    *out = (struct avro_schema){0};
    if (length > AVRO_MAX_SCHEMA_BYTES)
        return err_set(err, ERR_UNSUPPORTED, "the Avro schema is longer than %s",
                       format_size(AVRO_MAX_SCHEMA_BYTES).text);
    json_error_t fault;
    json_t *json = json_loadb(text, length, JSON_DECODE_ANY, &fault);
    if (!json)
        return err_set(err, ERR_CORRUPT, "the Avro schema is not JSON: %s", fault.text);
    struct parser parser = {.schema = out, .named = json_object(), .err = err};
    out->top = parse_type(&parser, json, "", 0);
    json_decref(parser.named);
    json_decref(json);
    return out->top ? 0 : -1;
}

void avro_schema_free(struct avro_schema *schema) {
    for (size_t i = 0; i < schema->type_count; i++) {
        struct avro_type *type = schema->types[i];
        for (size_t m = 0; m < type->member_count; m++)
            free(type->members[m].name);
        free(type->members);
        free(type);
    }
    free(schema->types);
    *schema = (struct avro_schema){0};
}
