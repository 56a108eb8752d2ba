/* base/text.h: pure helpers for strings and keys. A `char *` result belongs to the caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* What follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Like strcmp() == 0, where NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
/* A copy without the pair of quotes around it, if it has one. */
char *text_unquoted(const char *text);
/* The least number of letters to add, drop or change to turn one into the other. */
size_t edit_distance(const char *a, const char *b);

/* Frees *field, and puts a copy of `text` there, which may lie in the old one. */
void text_assign(char **field, const char *text);

/* What follows the last '/'. */
const char *key_name(const char *key);
/* Where that starts: 4 for "a/b/c", 6 for "a/b/c/". */
size_t key_name_offset(const char *key);
/* The length of the key's folder with its '/': 4 for "a/b/c" and for "a/b/c/", 0 for "c". */
size_t key_folder_length(const char *key);
/* The length of the folder above the one that the first `length` bytes of the key name. */
size_t key_parent_length(const char *key, size_t length);
/* Whether the key's own folder is called `folder` ("log/"); if so, the length of the one above. */
bool key_directly_in(const char *key, const char *folder, size_t *above);
/* The same for a folder at any height above the key. The outermost of that name counts. */
bool key_anywhere_in(const char *key, const char *folder, size_t *above);
/* Whether one of the fnmatch() patterns fits. The list ends with NULL, or is NULL. */
bool name_matches(const char *name, const char *const *patterns);

/* The value of a hexadecimal digit, or -1. */
int hex_digit(char c);
/* A UUID is 8-4-4-4-12 hexadecimal digits, in either case. */
enum { UUID_LENGTH = 36 };
bool text_starts_with_uuid(const char *text);
bool text_holds_uuid(const char *text);
/* Writes 2 * length lower-case digits and a NUL. */
void hex_encode(char *out, const void *bytes, size_t length);
/* Writes `digits` (even, at most 64) random lower-case hexadecimal digits and a NUL. */
void hex_random(char *out, size_t digits);

/* Reads exactly `length` decimal digits. False on anything else, none, or overflow. */
bool text_to_int64(const char *digits, size_t length, int64_t *out);

/* Undoes %XX once, in place; '+' stays. False on a bad escape or on %00. */
bool percent_decode(char *text);

bool utf8_valid(const char *text);
/* A copy that is safe on a terminal or in a log line: control characters (C1 too) and bytes that
 * are not UTF-8 become \xNN. */
char *text_printable(const char *text);
/* A copy in which only the bytes that are not UTF-8 become \xNN. */
char *text_as_utf8(const char *text);
