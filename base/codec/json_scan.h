/* base/codec/json_scan.h: takes a few values out of JSON text without building a tree. It is for
 * input that is too large or too free for jansson: memory does not grow with the text, and what is
 * skipped need only be well-formed, whatever the size of its numbers or the bytes of its strings.
 *
 * Failure sticks: after it every loop ends, so a caller checks once, with json_scan_end(). */
#pragma once

#include "base/buf.h"

#include <stdint.h>

enum { JSON_SCAN_MAX_DEPTH = 256 };

enum json_kind { SCAN_NULL, SCAN_STRING, SCAN_NUMBER, SCAN_OBJECT, SCAN_ARRAY, SCAN_OTHER };

struct json_scan {
    const char *at, *end;
    const char *fault; /* NULL, or static text that says what was wrong */
};

/* Start from a zeroed one. A name that is too long for `name`, or holds a NUL, becomes "". */
struct json_member {
    char name[64];
    bool inside;
};

struct json_scan json_scan_open(const char *text, size_t length);
/* Keeps the first fault. */
void json_scan_fail(struct json_scan *scan, const char *fault);
/* Whether all went well and only white space is left. */
bool json_scan_end(struct json_scan *scan);

/* What the next value is. */
enum json_kind json_scan_peek(struct json_scan *scan);
void json_scan_skip(struct json_scan *scan);

/* Steps to an object's next member that is not null; false at its end. Read or skip each value. */
bool json_scan_member(struct json_scan *scan, struct json_member *member);
/* The same for an array's elements, nulls included. `*inside` starts false. */
bool json_scan_element(struct json_scan *scan, bool *inside);

/* Replaces the content of `out`. Fails unless the value is a string of valid UTF-8 with no NUL. */
void json_scan_string(struct json_scan *scan, struct buf *out);
/* Takes any value; false, with *out untouched, unless it is an integer that fits. */
bool json_scan_integer(struct json_scan *scan, int64_t *out);
/* Takes any value, and says whether it was `true`. */
bool json_scan_true(struct json_scan *scan);

/* Finds where each of a run of objects ends, in text that comes in pieces. Starts zeroed. */
struct json_frame {
    size_t depth;
    bool in_string, escaped;
    bool value_may_follow; /* the last token was ':', ',' or '[' */
};

/* Whether an object ends within these bytes; if so, *length is cut to that place. It checks next to
 * nothing, but ends the object early where it cannot be sound, so that a parser finds the fault. */
bool json_frame_feed(struct json_frame *frame, const char *bytes, size_t *length);
