#include "base/shell.h"

#include "base/buf.h"
#include "base/mem.h"

#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

char *shell_word(const char *text) {
    if (*text && !text[strspn(text, PLAIN)])
        return xstrdup(text);
    struct buf word = {0};
    buf_add_char(&word, '\'');
    for (; *text; text++)
        if (*text == '\'')
            buf_add_text(&word, "'\\''");
        else
            buf_add_char(&word, *text);
    buf_add_char(&word, '\'');
    return buf_take(&word);
}
