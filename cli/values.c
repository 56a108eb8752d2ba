#include "cli/values.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/options.h"
#include "gc/gc.h"
#include "table/catalogs/uri.h"
#include "table/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

/* The documented limit of --delete-batch. A store may take fewer. */
enum { LARGEST_BATCH = 1000 };

/* The position of `value` among the words of "a|b|c", in any letter case, or -1. */
static int choose(const char *words, const char *value, struct err *err) {
    size_t length = strlen(value);
    const char *word = words;
    for (int index = 0; *word; index++) {
        size_t span = strcspn(word, "|");
        if (span == length && strncasecmp(word, value, length) == 0)
            return index;
        word += span + (word[span] == '|');
    }
    return err_set(err, ERR_USAGE, "'%s' is not one of %s", value, words);
}

static int read_number(const char *value, int64_t least, int64_t most, int64_t *out,
                       struct err *err) {
    if (text_to_int64(value, strlen(value), out) && *out >= least && *out <= most)
        return 0;
    return err_set(err, ERR_USAGE, "'%s' is not a whole number from %" PRId64 " to %" PRId64, value,
                   least, most);
}

static int read_unsigned(void *uint, const char *value, unsigned least, unsigned most,
                         struct err *err) {
    int64_t number;
    if (read_number(value, least, most, &number, err) < 0)
        return -1;
    *(unsigned *)uint = (unsigned)number;
    return 0;
}

int set_switch(void *boolean, const char *value, struct err *err) {
    int index = choose("true|false|yes|no|on|off|1|0", value, err);
    if (index < 0)
        return -1;
    *(bool *)boolean = index % 2 == 0;
    return 0;
}

int set_text(void *pointer, const char *value, struct err *err) {
    if (!*value)
        return err_set(err, ERR_USAGE, "the value is empty");
    *(const char **)pointer = value;
    return 0;
}

int set_size(void *uint64, const char *value, struct err *err) {
    return parse_size(value, uint64, err);
}

int set_duration(void *int64, const char *value, struct err *err) {
    return parse_duration(value, int64, err);
}

int set_positive_duration(void *int64, const char *value, struct err *err) {
    if (parse_duration(value, int64, err) < 0)
        return -1;
    return *(int64_t *)int64 > 0 ? 0 : err_set(err, ERR_USAGE, "the duration must be above 0");
}

int set_time(void *int64, const char *value, struct err *err) {
    if (parse_moment(value, clock_system()->now_ms(clock_system()), int64, err) < 0)
        return -1;
    return *(int64_t *)int64 >= 0 ? 0 : err_set(err, ERR_USAGE, "'%s' is before 1970", value);
}

int set_time_or_age(void *int64, const char *value, struct err *err) {
    int64_t age;
    if (*value == '+')
        return err_set(err, ERR_USAGE, "'%s' is in the future; write an age like 10d", value);
    if (parse_duration(value, &age, err) < 0)
        return set_time(int64, value, err);
    *(int64_t *)int64 = MAX(0, clock_system()->now_ms(clock_system()) - age);
    return 0;
}

int set_price(void *price, const char *value, struct err *err) {
    return parse_price(value, price, err);
}

int set_number(void *int64, const char *value, struct err *err) {
    return read_number(value, 0, INT64_MAX, int64, err);
}

int set_unsigned(void *uint, const char *value, struct err *err) {
    return read_unsigned(uint, value, 0, UINT_MAX - 1, err);
}

int set_parallelism(void *uint, const char *value, struct err *err) {
    return read_unsigned(uint, value, 1, 64, err);
}

int set_batch(void *uint, const char *value, struct err *err) {
    return read_unsigned(uint, value, 1, LARGEST_BATCH, err);
}

int set_mode(void *mode, const char *value, struct err *err) {
    char *end;
    unsigned long bits = strtoul(value, &end, 8);
    if (!isdigit((unsigned char)*value) || *end || bits > 0777)
        return err_set(err, ERR_USAGE, "'%s' is not a mode; write one in octal, like 644", value);
    *(mode_t *)mode = (mode_t)bits;
    return 0;
}

int set_addressing(void *pointer, const char *value, struct err *err) {
    int index = choose("path|virtual", value, err);
    return index < 0 ? -1 : set_text(pointer, index == 0 ? "path" : "virtual", err);
}

int set_encryption(void *pointer, const char *value, struct err *err) {
    int index = choose("AES256|aws:kms", value, err);
    return index < 0 ? -1 : set_text(pointer, index == 0 ? "AES256" : "aws:kms", err);
}

int set_word(void *pointer, const char *value, struct err *err) {
    for (const char *c = value; *c; c++)
        if (!isgraph((unsigned char)*c))
            return err_set(err, ERR_USAGE, "'%s' is not one word of ASCII", value);
    return set_text(pointer, value, err);
}

int set_cache_policy(void *policy, const char *value, struct err *err) {
    int index = choose("slru|lru", value, err);
    *(enum cache_policy *)policy = index == 1 ? CACHE_LRU : CACHE_SLRU;
    return MIN(index, 0);
}

int set_orphans(void *any, const char *value, struct err *err) {
    int index = choose("own|any", value, err);
    *(bool *)any = index == 1;
    return MIN(index, 0);
}

int set_reclaim(void *uint, const char *value, struct err *err) {
    return reclaim_parse(value, uint, err);
}

int set_populate(void *populate, const char *value, struct err *err) {
    int index = choose("auto|always|never", value, err);
    *(enum cache_populate *)populate = index == 2   ? POPULATE_NEVER
                                       : index == 1 ? POPULATE_ALWAYS
                                                    : POPULATE_AUTO;
    return MIN(index, 0);
}

int set_reap_mode(void *mode, const char *value, struct err *err) {
    int index = choose("off|report|on", value, err);
    *(enum reap_mode *)mode = index == 2 ? REAP_ON : index == 1 ? REAP_REPORT : REAP_OFF;
    return MIN(index, 0);
}

/* Reads H:MM or HH:MM, with any spaces around it. */
static bool read_time_of_day(const char **at, unsigned *minute) {
    const char *text = *at + strspn(*at, " ");
    size_t digits = strspn(text, "0123456789");
    int64_t hours, minutes;
    if (digits > 2 || !text_to_int64(text, digits, &hours) || text[digits] != ':' ||
        !text_to_int64(text + digits + 1, 2, &minutes) || minutes > 59 ||
        hours * 60 + minutes > 24 * 60)
        return false;
    *minute = (unsigned)(hours * 60 + minutes);
    *at = text + digits + 3 + strspn(text + digits + 3, " ");
    return true;
}

int set_window(void *window, const char *value, struct err *err) {
    struct reap_window *out = window;
    const char *at = value;
    if (!read_time_of_day(&at, &out->start) || *at++ != '-' || !read_time_of_day(&at, &out->end) ||
        *at || out->start == out->end)
        return err_set(err, ERR_USAGE, "'%s' is not a window; write one like 01:00-05:00", value);
    out->start %= 24 * 60;
    out->end %= 24 * 60;
    return 0;
}

int add_text(void *strings, const char *value, struct err *err) {
    if (set_text(&value, value, err) < 0)
        return -1;
    strings_add(strings, value);
    return 0;
}

int add_catalog(void *strings, const char *value, struct err *err) {
    struct catalog_uri uri;
    if (catalog_uri_parse(&uri, value, err) < 0)
        return -1;
    catalog_uri_free(&uri);
    strings_add(strings, value);
    return 0;
}

int add_list(void *strings, const char *value, struct err *err) {
    for (const char *at = value;; at++) {
        at += strspn(at, " ");
        size_t span = strcspn(at, ","), length = span;
        while (length > 0 && at[length - 1] == ' ')
            length--;
        if (length == 0)
            return err_set(err, ERR_USAGE, "'%s' has an empty name in it", value);
        strings_adopt(strings, xstrndup(at, length));
        at += span;
        if (!*at)
            return 0;
    }
}

int add_retain(void *policy, const char *value, struct err *err) {
    struct gc_policy *out = policy;
    const char *equals = strchr(value, '=');
    struct gc_retain *retain = ARRAY_ADD(out->retains, out->retain_count);
    if (equals) {
        retain->format = xstrndup(value, strcspn(value, " ="));
        for (char *c = retain->format; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        if (format_check_name(retain->format, err) < 0)
            return -1;
    }
    return parse_duration(equals ? equals + 1 : value, &retain->ms, err);
}
