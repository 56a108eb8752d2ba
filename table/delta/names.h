/* table/delta/names.h: whose file a path below a Delta table's root may be. Pure. */
#pragma once

#include "table/delta/settings.h"

/* Why a vacuum must pass over this path, or NULL. */
const char *delta_why_hidden(const struct delta_settings *settings, const char *path);
/* Why this table's writers cannot have left this file, or NULL if they can. */
const char *delta_why_foreign(const struct delta_settings *settings, const char *path);

/* Learns from the path of a file that the log adds. */
void delta_note_layout(struct delta_settings *settings, const char *path);
