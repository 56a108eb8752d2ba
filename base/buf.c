#include "base/buf.h"

#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *buf_extend(struct buf *buf, size_t length) {
    size_t needed;
    if (__builtin_add_overflow(buf->length + 1, length, &needed))
        abort();
    if (!buf->data || needed > buf->capacity) {
        size_t grown = buf->capacity < 64 ? 128 : buf->capacity + buf->capacity / 2;
        buf->capacity = needed > grown ? needed : grown;
        buf->data = xrealloc(buf->data, buf->capacity);
    }
    char *start = buf->data + buf->length;
    buf->length += length;
    buf->data[buf->length] = '\0';
    return start;
}

void buf_add(struct buf *buf, const void *bytes, size_t length) {
    void *start = buf_extend(buf, length);
    if (length)
        memcpy(start, bytes, length);
}

void buf_add_char(struct buf *buf, char c) {
    *(char *)buf_extend(buf, 1) = c;
}

void buf_add_text(struct buf *buf, const char *text) {
    buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *fmt, ...) {
    char small[256];
    va_list args;
    va_start(args, fmt);
    int length = vsnprintf(small, sizeof small, fmt, args);
    va_end(args);
    if (length < 0)
        abort();
    if ((size_t)length < sizeof small) {
        buf_add(buf, small, (size_t)length);
        return;
    }
    va_start(args, fmt);
    vsnprintf(buf_extend(buf, (size_t)length), (size_t)length + 1, fmt, args);
    va_end(args);
}

void buf_truncate(struct buf *buf, size_t length) {
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = '\0';
    }
}

const char *buf_text(const struct buf *buf) {
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf) {
    char *data = buf->data ? buf->data : xcalloc(1, 1);
    *buf = (struct buf){0};
    return data;
}

void buf_free(struct buf *buf) {
    free(buf->data);
    *buf = (struct buf){0};
}

void strings_add(struct strings *list, const char *text) {
    strings_adopt(list, xstrdup(text));
}

void strings_adopt(struct strings *list, char *text) {
    *ARRAY_ADD(list->items, list->count) = text;
}

bool strings_contain(const struct strings *list, const char *text) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list) {
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}

void strings_free(struct strings *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
