/* base/json.h: what Tarn adds to jansson. */
#pragma once

#include <jansson.h>

/* A JSON string for any key or message; NULL gives null. jansson refuses bytes that are not UTF-8,
 * which a local file name can hold: they become \xNN. */
json_t *json_text(const char *text);
