/* base/units.h: sizes, durations and times as people write them. A parse error is ERR_USAGE. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* "4096", "512M", "10GiB", "1.5t": powers of 1024. */
int parse_size(const char *text, uint64_t *bytes, struct err *err);
/* "90s", "30m", "7d", "7 days", "1h30m", "250ms". Only "0" may go without a unit. */
int parse_duration(const char *text, int64_t *ms, struct err *err);
/* RFC 3339, such as "2030-01-01T00:00:00Z" or "2030-01-01T02:00:00.5+02:00". */
int parse_time(const char *text, int64_t *ms, struct err *err);
/* The same, or a date such as "2030-01-31", which is midnight in UTC, or "+10d" after `now_ms`. */
int parse_moment(const char *text, int64_t now_ms, int64_t *ms, struct err *err);

struct price {
    bool given;
    double amount;
    char currency[4]; /* a sign, a code of three letters, or "" */
};

/* "23", "23.55", "23,55", "$23", "23 EUR", "1,200.50". A comma before the last three digits, as in
 * "1,200", can be read in two ways, and is refused. */
int parse_price(const char *text, struct price *out, struct err *err);

/* Returned by value, so that `format_size(n).text` can be an argument of printf(). It lives to the
 * end of that statement. */
struct short_text {
    char text[40];
};

struct short_text format_size(uint64_t bytes); /* "1.5 MiB" */
struct short_text format_duration(int64_t ms); /* "7d", "1h30m" */
struct short_text format_time(int64_t ms);     /* "2030-01-01T00:00:00Z" */
