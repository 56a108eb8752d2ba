#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The text is built aside first, because an argument may be err->msg itself. */
__attribute__((format(printf, 3, 0))) static void compose(struct err *err, const char *tail,
                                                          const char *fmt, va_list args) {
    char text[sizeof err->msg];
    vsnprintf(text, sizeof text, fmt, args);
    size_t used = strlen(text);
    if (*tail)
        snprintf(text + used, sizeof text - used, ": %s", tail);
    memcpy(err->msg, text, strlen(text) + 1);
}

static enum err_code code_of(int errnum) {
    switch (errnum) {
    case ENOENT:
        return ERR_NOT_FOUND;
    case EEXIST:
        return ERR_EXISTS;
    case EACCES:
    case EPERM:
        return ERR_DENIED;
    case ENOSPC:
    case EDQUOT:
        return ERR_NO_SPACE;
    case EBUSY:
        return ERR_BUSY;
    case ENAMETOOLONG:
        return ERR_INVALID;
    default:
        return ERR_IO;
    }
}

int(err_set)(struct err *err, enum err_code code, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    compose(err, "", fmt, args);
    va_end(args);
    err->code = code;
    return -1;
}

int(err_sys)(struct err *err, int errnum, const char *fmt, ...) {
    char description[128];
    va_list args;
    va_start(args, fmt);
    compose(err, strerror_r(errnum, description, sizeof description), fmt, args);
    va_end(args);
    err->code = code_of(errnum);
    return -1;
}

int(err_prefix)(struct err *err, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    compose(err, err->msg, fmt, args);
    va_end(args);
    return -1;
}
