/* base/shell.h: text for a command that a person will paste into a shell. Pure. */
#pragma once

/* The text as one word, quoted if it needs to be. The caller frees it. */
char *shell_word(const char *text);
