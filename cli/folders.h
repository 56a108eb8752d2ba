/* cli/folders.h: what the environment says about folders and files. The caller frees each result.
 */
#pragma once

#include "cli/options.h"

/* Sets $HOME where it is unset, as it is for a mount from fstab. Call it before any thread starts.
 */
void ensure_home(void);

/* Makes the AWS_* variables that name files absolute, since a daemon reads those again after it has
 * left the working folder. Call it before any thread starts. */
void anchor_aws_files(void);

/* One for each bucket or local directory. */
char *state_folder(const struct settings *settings, const struct store *store);
/* Adds every such folder that exists. */
void list_state_folders(struct strings *out);
/* One for each mount point. */
char *cache_folder(const struct settings *settings, const char *mountpoint);
char *staging_folder(const struct settings *settings, const char *state_dir);
