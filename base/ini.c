/* inih splits the settings. Lines are handed to it one by one, because it hides their indentation
 * and cuts a section's name at 49 bytes, where ours hold whole prefixes. */
#include "base/ini.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <ini.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
    struct ini_entry entry;
    char *section;
    ini_entry_fn visit;
    void *context;
    struct err *err;
    int rc;
};

static void configure_inih(void) {
    ini_max_line = INI_LONGEST_LINE + 3;
    ini_allow_multiline = false;
    ini_allow_inline_comments = false; /* it would also cut inside quotes */
}

static size_t blanks_at(const char *text) {
    size_t at = 0;
    while (isspace((unsigned char)text[at]) || text_starts_with(text + at, NO_BREAK_SPACE))
        at += isspace((unsigned char)text[at]) ? 1 : 2;
    return at;
}

static char *trim(char *text) {
    text += blanks_at(text);
    size_t end = 0;
    for (size_t at = 0; text[at]; at += blanks_at(text + at))
        end = ++at;
    text[end] = '\0';
    return text;
}

static void cut_comment(char *text) {
    for (char *at = text; *at; at++) {
        char *closing = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        if (closing) {
            at = closing;
        } else if (isblank((unsigned char)at[0]) && (at[1] == ';' || at[1] == '#')) {
            *at = '\0';
            return;
        }
    }
}

/* Removes one pair of quotes around the whole text. `"a b" "c"` is a command line, and stays. */
static char *unquote(char *text) {
    text = trim(text);
    char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (!closing || closing[1] != '\0')
        return text;
    *closing = '\0';
    return text + 1;
}

/* Comments are never looked at, so they may be in any encoding. */
static int visit_entry(struct parser *parser) {
    const struct ini_entry *entry = &parser->entry;
    if (!utf8_valid(entry->section) ||
        (entry->key && !(utf8_valid(entry->key) && utf8_valid(entry->value))))
        return err_set(parser->err, ERR_USAGE, "this is not UTF-8; save the file as UTF-8");
    return parser->visit(parser->context, entry, parser->err);
}

static int on_setting(void *context, const char *section, const char *name, const char *value) {
    (void)section;
    struct parser *parser = context;
    char *key = xstrdup(name), *text = xstrdup(value);
    for (char *c = key; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    parser->entry.key = unquote(key);
    parser->entry.value = unquote(text);
    parser->rc = visit_entry(parser);
    free(key);
    free(text);
    return 1;
}

static int read_heading(struct parser *parser, char *line) {
    char *end = strrchr(line, ']');
    /* A prefix in a heading may hold anything, so a comment starts only after a bracket. */
    for (char *bracket = strchr(line, ']'); bracket; bracket = strchr(bracket + 1, ']')) {
        end = bracket;
        if (strchr(";#", bracket[1 + blanks_at(bracket + 1)]))
            break;
    }
    if (!end || !strchr(";#", end[1 + blanks_at(end + 1)]))
        return err_set(parser->err, ERR_USAGE, "a heading must end with ']'");
    *end = '\0';
    text_assign(&parser->section, unquote(line + 1));
    parser->entry.section = parser->section;
    parser->entry.key = parser->entry.value = NULL;
    return visit_entry(parser);
}

static int read_line(struct parser *parser, char *line) {
    if (text_starts_with(line, BYTE_ORDER_MARK)) /* files that were joined have several */
        line += strlen(BYTE_ORDER_MARK);
    parser->entry.indent = (unsigned)blanks_at(line);
    line = trim(line);
    if (*line == '\0' || *line == ';' || *line == '#')
        return 0;
    if (*line == '[')
        return read_heading(parser, line);
    cut_comment(line);
    parser->rc = 0;
    if (*line == '=' || ini_parse_string(line, on_setting, parser) != 0)
        return err_set(parser->err, ERR_USAGE, "expected 'key = value' or '[section]'");
    return parser->rc;
}

static int read_lines(const char *name, const char *text, struct parser *parser) {
    int rc = 0;
    while (rc == 0 && *text) {
        size_t length = strcspn(text, "\r\n");
        parser->entry.line++;
        if (length > INI_LONGEST_LINE) {
            rc = err_set(parser->err, ERR_USAGE, "longer than %d bytes", INI_LONGEST_LINE);
            break;
        }
        char *line = xstrndup(text, length);
        rc = read_line(parser, line);
        free(line);
        text += length;
        text += text_starts_with(text, "\r\n") ? 2 : *text != '\0';
    }
    return rc < 0 ? err_prefix(parser->err, "%s, line %u", name, parser->entry.line) : 0;
}

int ini_read_text(const char *name, const char *text, size_t length, ini_entry_fn visit,
                  void *context, struct err *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_inih);
    /* UTF-16, which PowerShell writes, has a NUL in every other byte. */
    if (memchr(text, '\0', length))
        return err_set(err, ERR_USAGE, "%s is UTF-16 or not text at all; save it as UTF-8", name);
    struct parser parser = {.entry.section = "", .visit = visit, .context = context, .err = err};
    char *copy = xstrndup(text, length);
    int rc = read_lines(name, copy, &parser);
    free(copy);
    free(parser.section);
    return rc;
}

int ini_read(const char *path, ini_entry_fn visit, void *context, struct err *err) {
    struct buf text = {0};
    int rc = file_read(path, INI_LARGEST_FILE, &text, err);
    if (rc == 0)
        rc = ini_read_text(path, buf_text(&text), text.length, visit, context, err);
    buf_free(&text);
    return rc;
}
