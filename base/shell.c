#include "base/shell.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

/* $'...' spells any byte in plain ASCII, which survives a terminal, a page and the clipboard. */
static char *escaped_word(const char *text) {
    struct buf word = {0};
    buf_add_text(&word, "$'");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buf_printf(&word, *at == ' ' || strchr(PLAIN, *at) ? "%c" : "\\%03o", *at);
    buf_add_char(&word, '\'');
    return buf_take(&word);
}

char *shell_word(const char *text) {
    if (*text && !text[strspn(text, PLAIN)])
        return xstrdup(text);
    char *printable = text_printable(text);
    bool visible = text_equal(printable, text);
    free(printable);
    if (!visible)
        return escaped_word(text);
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
