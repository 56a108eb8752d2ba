#include "base/codec/json_scan.h"

#include "base/text.h"

#include <string.h>

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATES = 0x400 };

static const char ESCAPE_LETTERS[] = "\"\\/bfnrt";
static const char ESCAPE_VALUES[] = "\"\\/\b\f\n\r\t";

struct json_scan json_scan_open(const char *text, size_t length) {
    return (struct json_scan){.at = text, .end = text + length};
}

void json_scan_fail(struct json_scan *scan, const char *fault) {
    if (!scan->fault)
        scan->fault = fault;
    scan->at = scan->end;
}

static void malformed(struct json_scan *scan) {
    json_scan_fail(scan, scan->at == scan->end ? "it is cut short" : "it is not valid JSON");
}

/* The next character that is not white space, or NUL at the end. */
static char look(struct json_scan *scan) {
    for (; scan->at < scan->end; scan->at++)
        if (*scan->at != ' ' && *scan->at != '\t' && *scan->at != '\r' && *scan->at != '\n')
            return *scan->at;
    return '\0';
}

static bool take(struct json_scan *scan, char c) {
    if (scan->at == scan->end || *scan->at != c)
        return false;
    scan->at++;
    return true;
}

static bool take_token(struct json_scan *scan, char c) {
    look(scan);
    return take(scan, c);
}

static void expect(struct json_scan *scan, char c) {
    if (!take_token(scan, c))
        malformed(scan);
}

bool json_scan_end(struct json_scan *scan) {
    look(scan);
    if (scan->at != scan->end)
        malformed(scan);
    return !scan->fault;
}

enum json_kind json_scan_peek(struct json_scan *scan) {
    char c = look(scan);
    switch (c) {
    case 'n':
        return SCAN_NULL;
    case '"':
        return SCAN_STRING;
    case '{':
        return SCAN_OBJECT;
    case '[':
        return SCAN_ARRAY;
    default:
        return c == '-' || (c >= '0' && c <= '9') ? SCAN_NUMBER : SCAN_OTHER;
    }
}

static unsigned read_code_unit(struct json_scan *scan) {
    unsigned unit = 0;
    for (int i = 0; i < 4; i++, scan->at++) {
        if (scan->at == scan->end || hex_digit(*scan->at) < 0) {
            malformed(scan);
            return 0;
        }
        unit = unit << 4 | (unsigned)hex_digit(*scan->at);
    }
    return unit;
}

/* Reads what follows a backslash. A surrogate with no partner is returned as it is. */
static unsigned read_escape(struct json_scan *scan) {
    if (!take(scan, 'u')) {
        const char *letter = scan->at == scan->end
                                 ? NULL
                                 : memchr(ESCAPE_LETTERS, *scan->at, sizeof ESCAPE_LETTERS - 1);
        if (!letter) {
            malformed(scan);
            return 0;
        }
        scan->at++;
        return (unsigned char)ESCAPE_VALUES[letter - ESCAPE_LETTERS];
    }
    unsigned high = read_code_unit(scan);
    struct json_scan next = *scan;
    if (high - HIGH_SURROGATE >= SURROGATES || !take(&next, '\\') || !take(&next, 'u'))
        return high;
    unsigned low = read_code_unit(&next);
    if (low - LOW_SURROGATE >= SURROGATES)
        return high;
    *scan = next;
    return 0x10000 + (high - HIGH_SURROGATE) * SURROGATES + (low - LOW_SURROGATE);
}

static void add_utf8(struct buf *out, unsigned code) {
    static const unsigned char LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buf_add_char(out, (char)(LEADS[more] | code >> (6 * more)));
    while (more--)
        buf_add_char(out, (char)(0x80 | ((code >> (6 * more)) & 0x3f)));
}

/* Appends the string to `out`, unless that is NULL. */
static void read_string(struct json_scan *scan, struct buf *out) {
    expect(scan, '"');
    while (!scan->fault) {
        const char *at = scan->at, *end = scan->end;
        while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
            at++;
        if (out)
            buf_add(out, scan->at, (size_t)(at - scan->at));
        scan->at = at;
        if (take(scan, '"'))
            return;
        if (!take(scan, '\\')) {
            malformed(scan);
            return;
        }
        unsigned code = read_escape(scan);
        if (out)
            add_utf8(out, code);
    }
}

void json_scan_string(struct json_scan *scan, struct buf *out) {
    if (json_scan_peek(scan) != SCAN_STRING && scan->at < scan->end)
        json_scan_fail(scan, "a field that must be text is not");
    buf_truncate(out, 0);
    read_string(scan, out);
    if (strlen(buf_text(out)) != out->length || !utf8_valid(buf_text(out)))
        json_scan_fail(scan, "a field holds a NUL, or is not valid UTF-8");
}

static void skip_digits(struct json_scan *scan) {
    const char *start = scan->at;
    while (scan->at < scan->end && *scan->at >= '0' && *scan->at <= '9')
        scan->at++;
    if (scan->at == start)
        malformed(scan);
}

static void skip_number(struct json_scan *scan) {
    take(scan, '-');
    if (!take(scan, '0'))
        skip_digits(scan);
    if (take(scan, '.'))
        skip_digits(scan);
    if (take(scan, 'e') || take(scan, 'E')) {
        if (!take(scan, '+'))
            take(scan, '-');
        skip_digits(scan);
    }
}

static void skip_word(struct json_scan *scan) {
    char first = look(scan);
    const char *word = first == 'n' ? "null" : first == 't' ? "true" : "false";
    while (*word && take(scan, *word))
        word++;
    if (*word)
        malformed(scan);
}

/* Steps over the opening bracket or a comma. False after the closing bracket. */
static bool step(struct json_scan *scan, bool *inside, char open, char close) {
    bool first = !*inside;
    *inside = true;
    if (first && !take_token(scan, open) && scan->at < scan->end)
        json_scan_fail(scan, open == '{' ? "something else stands where an object must"
                                         : "something else stands where a list must");
    if (take_token(scan, close))
        return false;
    if (!first || scan->at == scan->end)
        expect(scan, ',');
    return !scan->fault;
}

bool json_scan_element(struct json_scan *scan, bool *inside) {
    return step(scan, inside, '[', ']');
}

static void skip_value(struct json_scan *scan, unsigned depth) {
    bool inside = false;
    if (depth > JSON_SCAN_MAX_DEPTH)
        json_scan_fail(scan, "it is nested too deeply");
    switch (json_scan_peek(scan)) {
    case SCAN_STRING:
        read_string(scan, NULL);
        break;
    case SCAN_NUMBER:
        skip_number(scan);
        break;
    case SCAN_OBJECT:
        while (step(scan, &inside, '{', '}')) {
            read_string(scan, NULL);
            expect(scan, ':');
            skip_value(scan, depth + 1);
        }
        break;
    case SCAN_ARRAY:
        while (json_scan_element(scan, &inside))
            skip_value(scan, depth + 1);
        break;
    default:
        skip_word(scan);
    }
}

void json_scan_skip(struct json_scan *scan) {
    skip_value(scan, 1);
}

static void read_name(struct json_scan *scan, struct json_member *member) {
    look(scan);
    struct json_scan start = *scan;
    read_string(scan, NULL);
    member->name[0] = '\0';
    if (scan->fault)
        return;
    const char *name = start.at + 1;
    size_t length = (size_t)(scan->at - name) - 1;
    struct buf decoded = {0};
    if (memchr(name, '\\', length)) {
        read_string(&start, &decoded);
        name = buf_text(&decoded);
        length = decoded.length;
    }
    if (length < sizeof member->name && !memchr(name, '\0', length)) {
        memcpy(member->name, name, length);
        member->name[length] = '\0';
    }
    buf_free(&decoded);
}

bool json_scan_member(struct json_scan *scan, struct json_member *member) {
    while (step(scan, &member->inside, '{', '}')) {
        read_name(scan, member);
        expect(scan, ':');
        if (json_scan_peek(scan) != SCAN_NULL)
            return !scan->fault;
        skip_word(scan);
    }
    return false;
}

bool json_scan_integer(struct json_scan *scan, int64_t *out) {
    bool negative = look(scan) == '-';
    const char *digits = scan->at + negative;
    int64_t value = 0;
    json_scan_skip(scan);
    if (scan->fault || !text_to_int64(digits, (size_t)(scan->at - digits), &value))
        return false;
    *out = negative ? -value : value;
    return true;
}

bool json_scan_true(struct json_scan *scan) {
    bool is_true = look(scan) == 't';
    json_scan_skip(scan);
    return is_true && !scan->fault;
}

/* Takes one character outside a string, and says whether the object ends with it. */
static bool frame_token(struct json_frame *frame, char c) {
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n')
        return false;
    if (frame->depth == 0 ? c != '{' : c == '{' && !frame->value_may_follow)
        return true;
    frame->value_may_follow = c == ':' || c == ',' || c == '[';
    frame->in_string = c == '"';
    frame->depth += c == '{';
    return c == '}' && --frame->depth == 0;
}

/* The same inside a string. */
static bool frame_string(struct json_frame *frame, char c) {
    frame->in_string = frame->escaped || c != '"';
    frame->escaped = !frame->escaped && c == '\\';
    return c == '\n';
}

bool json_frame_feed(struct json_frame *frame, const char *bytes, size_t *length) {
    struct json_frame state = *frame;
    for (size_t i = 0, count = *length; i < count; i++) {
        if (state.in_string ? frame_string(&state, bytes[i]) : frame_token(&state, bytes[i])) {
            *frame = (struct json_frame){0};
            *length = i + 1;
            return true;
        }
    }
    *frame = state;
    return false;
}
