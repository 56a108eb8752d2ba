#include "cli/fstab.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/arguments.h"

#include <stdlib.h>
#include <string.h>

/* Options that mount(8) or systemd acts on, or that make no difference to a bucket. */
static bool is_for_others(const char *name) {
    static const char *const names[] = {
        "",       "defaults", "rw",       "auto",       "noauto",
        "nofail", "-netdev",  "user",     "users",      "nouser",
        "owner",  "group",    "comment",  "dev",        "nodev",
        "suid",   "nosuid",   "exec",     "noexec",     "async",
        "atime",  "noatime",  "relatime", "nodiratime", "default-permissions",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return text_starts_with(name, "x-");
}

/* mount(8)'s -s drops unknown options, but a slip in one that keeps files must not go unnoticed. */
static bool may_be_dropped(const char *name) {
    static const char *const protecting[] = {"retain", "keep-versions", "orphan-age",
                                             "trash",  "config",        "references-from"};
    for (size_t i = 0; i < COUNT_OF(protecting); i++)
        if (edit_distance(name, protecting[i]) <= 2)
            return false;
    return !option_find(name);
}

static int translate_options(const char *options, bool sloppy, struct strings *out,
                             struct err *err) {
    int rc = 0;
    char *copy = xstrdup(options);
    for (char *rest = copy, *option; (option = strsep(&rest, ","));) {
        size_t length = strcspn(option, "=");
        char *name = option_name_normalise(option, length);
        if (strcmp(name, "ro") == 0)
            strings_add(out, "--read-only");
        else if (strcmp(name, "remount") == 0)
            rc = err_set(err, ERR_USAGE,
                         "a mount's options cannot change; unmount it, and mount it again");
        else if (!is_for_others(name) && !(sloppy && may_be_dropped(name)))
            strings_adopt(out, xasprintf("--%s%s", name, option + length));
        free(name);
    }
    free(copy);
    return rc;
}

int fstab_translate(char **words, struct strings *out, bool *pretend, struct err *err) {
    bool sloppy = false;
    *pretend = false;
    int rc = 0;
    for (; rc == 0 && *words; words++) {
        const char *word = *words;
        if (*word != '-' || word[1] == '-') {
            strings_add(out, word);
        } else if (word[1] == 'o' && word[2]) {
            rc = translate_options(word + 2, sloppy, out, err);
        } else if (strcmp(word, "-o") == 0 && words[1]) {
            rc = translate_options(*++words, sloppy, out, err);
        } else if (strcmp(word, "-t") == 0 && words[1]) {
            words++;
        } else if (strspn(word + 1, "sfnv") == strlen(word + 1)) {
            sloppy |= strchr(word, 's') != NULL;
            *pretend |= strchr(word, 'f') != NULL;
        } else {
            return err_set(err, ERR_USAGE,
                           "usage: mount.tarn SOURCE MOUNTPOINT [-sfnv] [-o OPTION,...]");
        }
    }
    return rc;
}
