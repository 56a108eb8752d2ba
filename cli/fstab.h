/* cli/fstab.h: what mount(8) gives its helper, mount.tarn, in the words of `tarn mount`. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* `words` is SOURCE MOUNTPOINT [-sfnv] [-t TYPE] [-o OPTION,...] and ends with NULL. *pretend is
 * mount(8)'s -f: do everything but mount. */
int fstab_translate(char **words, struct strings *out, bool *pretend, struct err *err);
