/* cli/unsent.h: how commands show and settle the files that a mount could not store. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

/* Those of the job's whole mount. */
json_t *unsent_as_json(const struct job *job);
/* Names each and says what to do. Returns how many of them no writer is known to have heard of. */
size_t unsent_print(const struct job *job, FILE *out);
