/* base/buf.h: a growing run of bytes, and a growing list of strings. `{0}` is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Once anything was added, data[length] is NUL. */
struct buf {
    char *data;
    size_t length, capacity;
};

void buf_add(struct buf *buf, const void *bytes, size_t length);
void buf_add_char(struct buf *buf, char c);
void buf_add_text(struct buf *buf, const char *text);
__attribute__((format(printf, 2, 3))) void buf_printf(struct buf *buf, const char *fmt, ...);
/* Adds `length` unset bytes and returns where they start. */
void *buf_extend(struct buf *buf, size_t length);
/* Shortens to `length`, and keeps the memory. */
void buf_truncate(struct buf *buf, size_t length);
/* The content; "" for an empty one. */
const char *buf_text(const struct buf *buf);
/* Hands the content (never NULL) to the caller, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);

/* Owns its strings. */
struct strings {
    char **items;
    size_t count;
};

/* Copies `text`. */
void strings_add(struct strings *list, const char *text);
/* Takes `text`, which came from malloc. */
void strings_adopt(struct strings *list, char *text);
bool strings_contain(const struct strings *list, const char *text);
/* Into byte order. */
void strings_sort(struct strings *list);
/* Leaves the list empty. */
void strings_free(struct strings *list);
