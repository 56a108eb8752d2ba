#include "base/units.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Far above any real value, and low enough that sums with the time of day cannot overflow. */
#define LONGEST_MS (36500 * DAY_MS)
#define LARGEST_SIZE 0x1p62L

static const char *skip_spaces(const char *at) {
    return at + strspn(at, " \t");
}

/* Digits with an optional fraction. Unlike strtod(), it takes no sign, exponent or locale. */
static bool read_number(const char **at, long double *out) {
    const char *in = *at;
    long double value = 0, scale = 1;
    size_t digits = 0;
    for (; isdigit((unsigned char)*in); in++, digits++)
        value = value * 10 + (*in - '0');
    if (*in == '.' && isdigit((unsigned char)in[1]))
        for (in++; isdigit((unsigned char)*in); in++, digits++) {
            value = value * 10 + (*in - '0');
            scale *= 10;
        }
    *out = value / scale;
    *at = skip_spaces(in);
    return digits > 0 && digits < 40;
}

int parse_size(const char *text, uint64_t *bytes, struct err *err) {
    static const char letters[] = "kmgtp";
    const char *at = skip_spaces(text);
    long double value;
    bool valid = read_number(&at, &value);
    const char *letter = *at ? strchr(letters, tolower((unsigned char)*at)) : NULL;
    if (letter) {
        value *= (long double)(UINT64_C(1) << 10 * (letter - letters + 1));
        at += strncasecmp(at + 1, "i", 1) == 0 ? 2 : 1;
    }
    if (tolower((unsigned char)*at) == 'b')
        at++;
    if (valid && value > LARGEST_SIZE)
        return err_set(err, ERR_USAGE, "the size '%s' is too large", text);
    if (!valid || *skip_spaces(at) || (!letter && value != (long double)(uint64_t)value))
        return err_set(err, ERR_USAGE, "'%s' is not a size; write one like 512M, 10GiB or 1.5T",
                       text);
    *bytes = (uint64_t)value;
    return 0;
}

/* Reads one unit's name and gives its length in milliseconds, or 0. */
static int64_t read_time_unit(const char **at) {
    static const struct {
        const char *names[5];
        int64_t ms;
    } units[] = {
        {{"ms", "millisecond", "milliseconds"}, 1},
        {{"s", "sec", "secs", "second", "seconds"}, SECOND_MS},
        {{"m", "min", "mins", "minute", "minutes"}, MINUTE_MS},
        {{"h", "hr", "hrs", "hour", "hours"}, HOUR_MS},
        {{"d", "day", "days"}, DAY_MS},
        {{"w", "week", "weeks"}, 7 * DAY_MS},
    };
    const char *word = *at;
    size_t length = 0;
    while (isalpha((unsigned char)word[length]))
        length++;
    *at = skip_spaces(word + length);
    /* Whoever writes "1M" may mean a month, and a minute's retention would destroy history. */
    if (length == 1 && word[0] == 'M')
        return 0;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++)
            if (strlen(units[i].names[j]) == length &&
                strncasecmp(units[i].names[j], word, length) == 0)
                return units[i].ms;
    return 0;
}

int parse_duration(const char *text, int64_t *ms, struct err *err) {
    const char *at = skip_spaces(text);
    if (strncasecmp(at, "interval ", 9) == 0)
        at = skip_spaces(at + 9);
    long double total = 0;
    do {
        long double number;
        bool valid = read_number(&at, &number);
        if (valid && number == 0 && total == 0 && !*at)
            break;
        int64_t unit = valid ? read_time_unit(&at) : 0;
        if (unit == 0)
            return err_set(err, ERR_USAGE,
                           "'%s' is not a duration; write a number and a unit (ms, s, m, h, d or "
                           "w), like 90s, 30m or 7d",
                           text);
        total += number * (long double)unit;
    } while (*at);
    if (total > (long double)LONGEST_MS)
        return err_set(err, ERR_USAGE, "the duration '%s' is over 100 years", text);
    *ms = (int64_t)(total + 0.5L);
    return 0;
}

/* Reads `digits` digits, and then one of the characters of `separators` unless that is NULL. */
static bool read_field(const char **at, size_t digits, const char *separators, int *out) {
    int64_t value;
    if (!text_to_int64(*at, digits, &value))
        return false;
    *out = (int)value;
    *at += digits;
    if (!separators)
        return true;
    return **at && strchr(separators, *(*at)++);
}

static bool read_zone(const char *at, int64_t *offset_ms) {
    int hours, minutes;
    char sign = *at++;
    *offset_ms = 0;
    if (sign == 'Z' || sign == 'z')
        return !*at;
    if ((sign != '+' && sign != '-') || !read_field(&at, 2, ":", &hours) ||
        !read_field(&at, 2, NULL, &minutes) || hours > 23 || minutes > 59)
        return false;
    *offset_ms = (sign == '-' ? -1 : 1) * (hours * HOUR_MS + minutes * MINUTE_MS);
    return !*at;
}

static bool read_time(const char *at, int64_t *ms) {
    struct tm tm = {0};
    if (!read_field(&at, 4, "-", &tm.tm_year) || !read_field(&at, 2, "-", &tm.tm_mon) ||
        !read_field(&at, 2, "Tt ", &tm.tm_mday) || !read_field(&at, 2, ":", &tm.tm_hour) ||
        !read_field(&at, 2, ":", &tm.tm_min) || !read_field(&at, 2, NULL, &tm.tm_sec))
        return false;
    int64_t fraction = 0, offset;
    if (*at == '.' && isdigit((unsigned char)at[1])) {
        at++;
        for (int64_t weight = 100; isdigit((unsigned char)*at); weight /= 10)
            fraction += weight * (*at++ - '0');
    }
    if (!read_zone(at, &offset) || tm.tm_hour > 23 || tm.tm_min > 59 || tm.tm_sec > 60)
        return false;
    /* timegm() turns 31 April into 1 May, which shows a date that does not exist. */
    struct tm day = {.tm_year = tm.tm_year - 1900, .tm_mon = tm.tm_mon - 1, .tm_mday = tm.tm_mday};
    int64_t midnight = timegm(&day);
    if (day.tm_mon != tm.tm_mon - 1 || day.tm_mday != tm.tm_mday)
        return false;
    *ms = (midnight + tm.tm_sec) * SECOND_MS + tm.tm_hour * HOUR_MS + tm.tm_min * MINUTE_MS +
          fraction - offset;
    return true;
}

int parse_time(const char *text, int64_t *ms, struct err *err) {
    if (!read_time(text, ms))
        return err_set(err, ERR_USAGE,
                       "'%s' is not an RFC 3339 time; write one like 2030-01-31T12:00:00Z", text);
    return 0;
}

int parse_moment(const char *text, int64_t now_ms, int64_t *ms, struct err *err) {
    if (*text == '+') {
        int rc = parse_duration(text + 1, ms, err);
        *ms = rc == 0 ? now_ms + *ms : 0;
        return rc;
    }
    char *midnight = xasprintf("%sT00:00:00Z", text);
    bool valid = read_time(text, ms) || read_time(midnight, ms);
    free(midnight);
    if (!valid)
        return err_set(err, ERR_USAGE,
                       "'%s' is not a time; write a date like 2030-01-31, an RFC 3339 time like "
                       "2030-01-31T12:00:00Z, or +10d",
                       text);
    return 0;
}

/* Reads a currency's sign or code if there is one, and none has been read yet. */
static const char *read_currency(const char *at, struct price *price) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹"};
    static const char capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t length = strspn(at, capitals) == 3 ? 3 : 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_starts_with(at, signs[i]))
            length = strlen(signs[i]);
    if (*price->currency)
        return at;
    memcpy(price->currency, at, length);
    return skip_spaces(at + length);
}

/* Reads `length` bytes of digits, in which `group` may stand between thousands. */
static bool read_whole_part(const char *at, size_t length, char group, double *out) {
    bool grouped = memchr(at, group, length) != NULL;
    *out = 0;
    for (size_t i = 0; i < length; i++) {
        bool between = grouped && (length - i) % 4 == 0;
        if (between ? i == 0 || at[i] != group : !isdigit((unsigned char)at[i]))
            return false;
        *out = between ? *out : *out * 10 + (at[i] - '0');
    }
    return true;
}

int parse_price(const char *text, struct price *out, struct err *err) {
    *out = (struct price){.given = true};
    const char *number = read_currency(skip_spaces(text), out);
    size_t length = strspn(number, "0123456789.,"), whole = length;
    for (size_t i = 0; i < length; i++)
        if (!isdigit((unsigned char)number[i]))
            whole = i;
    bool comma = number[whole] == ',';
    bool valid = length > 0 && whole + 1 != length && whole < 14 &&
                 !*read_currency(skip_spaces(number + length), out) &&
                 read_whole_part(number, whole, comma ? '.' : ',', &out->amount);
    if (!valid)
        return err_set(err, ERR_USAGE, "'%s' is not a price; write one like 23, 23.55 or '$23'",
                       text);
    if (comma && length - whole == 4 && whole <= 3 && out->amount > 0)
        return err_set(err, ERR_USAGE,
                       "the comma in '%s' may mark thousands or decimals; leave it out, or write a "
                       "point for decimals",
                       text);
    double fraction = 0;
    for (size_t i = length; i > whole + 1; i--)
        fraction = (fraction + (number[i - 1] - '0')) / 10;
    out->amount += fraction;
    return 0;
}

struct short_text format_size(uint64_t bytes) {
    struct short_text out;
    if (bytes < KIB) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
        return out;
    }
    const char *letter = "KMGTPE";
    double value = (double)bytes / 1024;
    for (; value >= 1023.95; letter++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.1f %ciB", value, *letter);
    return out;
}

struct short_text format_duration(int64_t ms) {
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}, {"ms", 1}};
    struct short_text out = {"0s"};
    if (ms <= 0)
        return out;
    size_t first = 0;
    while (ms < units[first].ms)
        first++;
    size_t used = 0;
    for (size_t i = first; i < first + 2 && i < COUNT_OF(units); ms %= units[i++].ms)
        if (ms >= units[i].ms)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%" PRId64 "%s",
                                     ms / units[i].ms, units[i].name);
    return out;
}

struct short_text format_time(int64_t ms) {
    /* RFC 3339 has four digits for the year, and a time from a table's log can be anything. */
    const int64_t last = INT64_C(253402300799);
    time_t seconds = ms < 0 ? 0 : ms / SECOND_MS > last ? last : ms / SECOND_MS;
    struct short_text out;
    struct tm tm;
    strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &tm));
    return out;
}
