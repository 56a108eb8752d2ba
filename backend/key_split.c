/* Keys of a lake count (dates, partitions, part numbers) or are random (UUIDs). So a few characters
 * around the first one that changes within a page are read as a number, each in the alphabet that
 * the page uses there, and the number is carried on at the page's own pace. */
#include "backend/key_split.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { PLACES_BEFORE = 6, PLACES_FROM = 4, MIN_KEYS = 8 };

static const char DIGITS[] = "0123456789";
static const char HEX[] = "0123456789abcdef";
static const char LOWER[] = "abcdefghijklmnopqrstuvwxyz";
static const char UPPER[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
static const char ALNUM[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/* The characters [start, end) of a key. A place without an alphabet is a separator. */
struct number {
    size_t start, end;
    const char *alphabets[PLACES_BEFORE + PLACES_FROM];
};

static bool is_in(const char *alphabet, char c) {
    return c != '\0' && strchr(alphabet, c);
}

/* The smallest alphabet that fits nearly all letters and digits at this place. */
static const char *observed_alphabet(const struct object *objects, size_t count, size_t place) {
    static const char *const choices[] = {DIGITS, HEX, LOWER, UPPER, ALNUM};
    size_t fits[COUNT_OF(choices)] = {0};
    for (size_t i = 0; i < count; i++)
        if (strlen(objects[i].key) > place)
            for (size_t c = 0; c < COUNT_OF(choices); c++)
                fits[c] += is_in(choices[c], objects[i].key[place]);
    size_t alphanumeric = fits[COUNT_OF(choices) - 1];
    for (size_t c = 0; c < COUNT_OF(choices) && alphanumeric > count / 2; c++)
        if (fits[c] * 5 >= alphanumeric * 4)
            return choices[c];
    return NULL;
}

static struct number find_number(const struct object *objects, size_t count, size_t fixed) {
    const char *first = objects[0].key, *last = objects[count - 1].key;
    size_t change = 0;
    while (first[change] && first[change] == last[change])
        change++;
    struct number number = {.start = change, .end = change};
    while (number.end < change + PLACES_FROM && last[number.end] &&
           (unsigned char)last[number.end] < 0x80)
        number.end++;

    bool hex = observed_alphabet(objects, count, change) == HEX ||
               observed_alphabet(objects, count, change + 1) == HEX;
    const char *counting = hex ? HEX : DIGITS;
    while (number.start > fixed && change - number.start < PLACES_BEFORE &&
           (is_in(counting, last[number.start - 1]) || last[number.start - 1] == '-'))
        number.start--;

    for (size_t place = number.start; place < number.end; place++) {
        const char *alphabet = observed_alphabet(objects, count, place);
        bool counts = alphabet && place <= change && is_in(counting, last[place]);
        number.alphabets[place - number.start] = counts ? counting : alphabet;
    }
    return number;
}

static uint64_t read_number(const struct number *number, const char *key) {
    size_t length = strlen(key);
    uint64_t value = 0;
    for (size_t place = number->start; place < number->end; place++) {
        const char *alphabet = number->alphabets[place - number->start];
        if (!alphabet)
            continue;
        size_t digit = 0;
        while (place < length && alphabet[digit + 1] && alphabet[digit + 1] <= key[place])
            digit++;
        value = value * strlen(alphabet) + digit;
    }
    return value;
}

/* `model` up to the end of the number, with that value in it. NULL if the value does not fit. */
static char *write_number(const struct number *number, const char *model, uint64_t value) {
    char *key = xstrndup(model, number->end);
    for (size_t place = number->end; place-- > number->start;) {
        const char *alphabet = number->alphabets[place - number->start];
        if (alphabet) {
            key[place] = alphabet[value % strlen(alphabet)];
            value /= strlen(alphabet);
        }
    }
    if (value == 0)
        return key;
    free(key);
    return NULL;
}

void key_split(const struct listing *page, size_t fixed, const char *end, double pages_apart,
               size_t count, struct strings *out) {
    if (page->count < MIN_KEYS)
        return;
    /* The second half only: a table's first keys are its log, which says nothing of its data. */
    size_t sampled = page->count / 2;
    const struct object *sample = page->objects + page->count - sampled;
    const char *last = sample[sampled - 1].key;
    struct number number = find_number(sample, sampled, fixed);
    uint64_t from = read_number(&number, sample[0].key), to = read_number(&number, last);
    if (to <= from)
        return;

    double step = 2 * (double)(to - from) * pages_apart;
    const char *previous = last;
    for (size_t i = 1; i <= count; i++) {
        char *key = write_number(&number, last, to + (uint64_t)(step * (double)i));
        if (!key || strcmp(key, previous) <= 0 || (end && strcmp(key, end) >= 0)) {
            free(key);
            return;
        }
        strings_adopt(out, key);
        previous = key;
    }
}
