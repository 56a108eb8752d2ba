#include "base/json.h"

#include "base/text.h"

#include <stdlib.h>

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    if (utf8_valid(text))
        return json_string_nocheck(text);
    char *valid = text_as_utf8(text);
    json_t *string = json_string_nocheck(valid);
    free(valid);
    return string;
}
