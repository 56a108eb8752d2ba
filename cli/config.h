/* cli/config.h: the --config file. */
#pragma once

#include "cli/options.h"

/* Adds the file's settings as LAYER_FILE. `path` is absolute. Any fault in the file is ERR_USAGE,
 * and the message names the line. */
int config_read(struct assignments *list, const char *path, struct err *err);
