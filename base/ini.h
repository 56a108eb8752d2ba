/* base/ini.h: INI files in UTF-8, however an editor saved them: any line ends, a byte-order mark,
 * spaces around anything, quotes around a value, comments (; or #) on a line of their own or after
 * a space. A value never goes on in the next line. Any thread may call these. */
#pragma once

#include "base/err.h"

#include <stddef.h>

enum { INI_LARGEST_FILE = 4 << 20, INI_LONGEST_LINE = 64 << 10 };

/* The strings last for the call. */
struct ini_entry {
    const char *section; /* in its own letter case; "" before the first heading */
    const char *key;     /* in lower case; NULL for the heading itself */
    const char *value;   /* may be ""; NULL for the heading */
    unsigned line;       /* from 1 */
    unsigned indent;     /* blanks before the key */
};

/* -1 ends the reading. */
typedef int (*ini_entry_fn)(void *context, const struct ini_entry *entry, struct err *err);

/* A line that is no setting is ERR_USAGE. That message, which never quotes the line, and those of
 * `visit` start with "NAME, line N: ". */
int ini_read_text(const char *name, const char *text, size_t length, ini_entry_fn visit,
                  void *context, struct err *err);
/* ERR_NOT_FOUND if there is no such file. */
int ini_read(const char *path, ini_entry_fn visit, void *context, struct err *err);
