#include "table/delta/settings.h"

#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NEWEST_READER = 3, NEWEST_WRITER = 7 };

#define MS_US INT64_C(1000)
#define SECOND_US (SECOND_MS * MS_US)

/* Each either names no files, or names them in a way that this reader follows. */
static const char *const SAFE_FEATURES[] = {
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "checkpointProtection",
    "clustering",
    "collations",
    "collations-preview",
    "columnMapping",
    "columnMappingUsageTracking",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "geospatial",
    "icebergCompatV1",
    "icebergCompatV2",
    "icebergCompatV3",
    "icebergWriterCompatV1",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
    "materializePartitionColumns",
    "rowTracking",
    "timestampNanos",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
};

/* Any other feature is refused as well; these get a better reason. */
static const struct {
    const char *prefix, *why;
    bool hides_files; /* the table is known to have files that its log does not name */
} UNSAFE_FEATURES[] = {
    {"catalogManaged", "its newest commits may be known only to its catalog", true},
    {"catalogOwned", "its newest commits may be known only to its catalog", true},
    {"coordinatedCommits", "its newest commits may be known only to its coordinator", true},
    {"redirect", "it may now live elsewhere", false},
    {"adaptiveMetadata", "it lists its files outside the log", true},
};

static const struct {
    const char *name;
    int64_t us;
} UNITS[] = {
    {"week", 7 * DAY_MS *MS_US}, {"day", DAY_MS *MS_US}, {"hour", HOUR_MS *MS_US},
    {"minute", 60 * SECOND_US},  {"second", SECOND_US},  {"millisecond", MS_US},
    {"microsecond", 1},
};

static void replace_text(char **field, const char *text) {
    free(*field);
    *field = xstrdup(text);
}

static void replace_names(struct strings *field, const struct strings *names) {
    strings_free(field);
    for (size_t i = 0; i < names->count; i++)
        strings_add(field, names->items[i]);
}

void delta_settings_apply(struct delta_settings *settings, const struct delta_action *action) {
    if (action->kind == ACTION_PROTOCOL) {
        settings->has_protocol = true;
        settings->reader_version = action->reader_version;
        settings->writer_version = action->writer_version;
        replace_names(&settings->features, &action->names);
    } else if (action->kind == ACTION_METADATA) {
        settings->has_metadata = true;
        replace_text(&settings->id, action->id);
        for (size_t i = 0; i < PROPERTY_COUNT; i++)
            replace_text(&settings->properties[i], action->properties[i]);
        replace_names(&settings->partition_columns, &action->names);
    }
}

void delta_settings_free(struct delta_settings *settings) {
    strings_free(&settings->features);
    strings_free(&settings->partition_columns);
    free(settings->id);
    for (size_t i = 0; i < PROPERTY_COUNT; i++)
        free(settings->properties[i]);
    *settings = (struct delta_settings){0};
}

static int check_feature(const char *feature, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(SAFE_FEATURES); i++)
        if (text_equal(feature, SAFE_FEATURES[i]))
            return 0;
    for (size_t i = 0; i < COUNT_OF(UNSAFE_FEATURES); i++)
        if (text_starts_with(feature, UNSAFE_FEATURES[i].prefix))
            return err_set(err, ERR_UNSUPPORTED, "the table has the feature %s, so %s", feature,
                           UNSAFE_FEATURES[i].why);
    return err_set(err, ERR_UNSUPPORTED,
                   "the table has the unknown feature %s, which could name files", feature);
}

int delta_settings_check(const struct delta_settings *settings, struct err *err) {
    if (!settings->has_protocol || !settings->has_metadata)
        return err_set(err, ERR_CORRUPT, "the log has no %s action",
                       settings->has_protocol ? "metaData" : "protocol");
    if (settings->reader_version > NEWEST_READER || settings->writer_version > NEWEST_WRITER)
        return err_set(err, ERR_UNSUPPORTED,
                       "the table's protocol (reader %" PRId64 ", writer %" PRId64
                       ") is newer than Tarn knows (%d, %d)",
                       settings->reader_version, settings->writer_version, NEWEST_READER,
                       NEWEST_WRITER);
    for (size_t i = 0; i < settings->features.count; i++)
        if (check_feature(settings->features.items[i], err) < 0)
            return -1;
    return 0;
}

bool delta_settings_hide_files(const struct delta_settings *settings) {
    for (size_t f = 0; f < settings->features.count; f++)
        for (size_t i = 0; i < COUNT_OF(UNSAFE_FEATURES); i++)
            if (UNSAFE_FEATURES[i].hides_files &&
                text_starts_with(settings->features.items[f], UNSAFE_FEATURES[i].prefix))
                return true;
    return false;
}

/* 0 if the word is no unit. */
static int64_t unit_us(const char *word) {
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        size_t length = strlen(UNITS[i].name);
        if (strncasecmp(word, UNITS[i].name, length) == 0 &&
            (!word[length] || strcasecmp(word + length, "s") == 0))
            return UNITS[i].us;
    }
    return 0;
}

/* Adds "NUMBER UNIT" to *total_us. Only seconds take a fraction. */
static bool add_term(const char *number, const char *unit, int64_t *total_us) {
    int64_t scale = unit ? unit_us(unit) : 0, us = 0;
    bool negative = *number == '-';
    number += negative || *number == '+';
    const char *rest = number + strcspn(number, ".");
    if (scale == 0 || !text_to_int64(number, (size_t)(rest - number), &us) ||
        __builtin_mul_overflow(us, scale, &us))
        return false;
    if (*rest && (scale != SECOND_US || !*++rest))
        return false;
    for (; *rest; rest++) {
        scale /= 10;
        if (*rest < '0' || *rest > '9' || __builtin_add_overflow(us, (*rest - '0') * scale, &us))
            return false;
    }
    return !__builtin_add_overflow(*total_us, negative ? -us : us, total_us);
}

/* "[interval] N UNIT [N UNIT ...]", in any letter case. */
static bool parse_interval(char *text, int64_t *us) {
    static const char SPACES[] = " \t\r\n";
    char *position = NULL;
    const char *word = strtok_r(text, SPACES, &position);
    if (word && strcasecmp(word, "interval") == 0)
        word = strtok_r(NULL, SPACES, &position);
    if (!word)
        return false;
    for (; word; word = strtok_r(NULL, SPACES, &position))
        if (!add_term(word, strtok_r(NULL, SPACES, &position), us))
            return false;
    return *us >= 0;
}

int delta_settings_interval(const struct delta_settings *settings, enum delta_property property,
                            int64_t *ms, struct err *err) {
    const char *text = settings->properties[property];
    if (!text)
        return 0;
    char *words = xstrdup(text);
    int64_t us = 0;
    bool parsed = parse_interval(words, &us);
    free(words);
    if (!parsed)
        return err_set(
            err, ERR_UNSUPPORTED,
            "the property %s is \"%.100s\", which is not an interval such as \"interval 7 days\"",
            delta_property_names[property], text);
    *ms = us / MS_US;
    return 0;
}

int delta_settings_retention(const struct delta_settings *settings, int64_t *ms, struct err *err) {
    if (!settings->properties[PROPERTY_RETENTION])
        *ms = DELTA_DEFAULT_RETENTION_MS;
    return delta_settings_interval(settings, PROPERTY_RETENTION, ms, err);
}

bool delta_settings_mirror(const struct delta_settings *settings, const char *format) {
    const char *mirrors = settings->properties[PROPERTY_MIRRORS];
    return mirrors && strcasestr(mirrors, format);
}
