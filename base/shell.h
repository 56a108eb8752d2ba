/* base/shell.h: text for a command that a person will paste into a shell. Pure. */
#ifndef TARN_BASE_SHELL_H
#define TARN_BASE_SHELL_H

/* The text as one word, quoted if it needs to be. The caller frees it. */
char *shell_word(const char *text);

#endif
