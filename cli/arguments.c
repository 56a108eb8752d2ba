#include "cli/arguments.h"

#include "backend/scheme.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/config.h"
#include "cli/values.h"
#include "fs/mountpoint.h"
#include "table/catalogs/uri.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_local_path(const struct option *option, const char *value) {
    return text_equal(option->value_name, "DIR") || text_equal(option->value_name, "FILE") ||
           (text_equal(option->value_name, "SOURCE") && !strstr(value, "://"));
}

/* A SOURCE loses its links and dots here, so that a daemon can tell from the text alone whether it
 * lies in its own mount. */
static void add_path(struct assignments *list, const struct option *option, const char *path,
                     const char *section, enum layer layer) {
    struct place place = {0};
    struct err ignored; /* whoever opens it will meet it again */
    if (text_equal(option->value_name, "SOURCE") && place_find(&place, path, &ignored) == 0)
        path = place.path;
    assignments_add(list, option->name, path, section, layer);
    place_free(&place);
}

static int assign_catalog(struct assignments *list, const struct option *option, const char *value,
                          const char *section, enum layer layer, const char *folder,
                          struct err *err) {
    char *start = folder ? xstrdup(folder) : getcwd(NULL, 0), *uri = NULL;
    int rc = catalog_uri_anchor(value, start ? start : "", &uri, err);
    if (rc == 0)
        assignments_add(list, option->name, uri, section, layer);
    free(uri);
    free(start);
    return rc;
}

int assign(struct assignments *list, const struct option *option, const char *value,
           const char *section, enum layer layer, const char *folder, struct err *err) {
    if (option_check(option, value, err) < 0)
        return -1;
    if (option->set == add_catalog)
        return assign_catalog(list, option, value, section, layer, folder, err);
    if (text_equal(option->value_name, "SOURCE"))
        value = uri_or_path(value);
    if (!is_local_path(option, value)) {
        assignments_add(list, option->name, value, section, layer);
        return 0;
    }
    if (*value == '/') {
        add_path(list, option, value, section, layer);
        return 0;
    }
    bool in_home = text_starts_with(value, "~/");
    char *start = in_home ? xstrdup(getenv("HOME")) : folder ? xstrdup(folder) : getcwd(NULL, 0);
    if (!start)
        return err_set(err, ERR_USAGE, "cannot tell where %s is; give an absolute path", value);
    char *path = xasprintf("%s/%s", start, in_home ? value + 2 : value);
    add_path(list, option, path, section, layer);
    free(path);
    free(start);
    return 0;
}

char *option_name_normalise(const char *name, size_t length) {
    char *normal = xstrndup(name, length);
    for (char *c = normal; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    return normal;
}

static const struct option *find_option(const struct command *command, const char *word,
                                        struct err *err) {
    static const char *const short_forms[][2] = {
        {"-f", "--foreground"}, {"-h", "--help"}, {"-n", "--dry-run"}, {"-v", "--verbose"}};
    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        if (strcmp(word, short_forms[i][0]) == 0)
            word = short_forms[i][1];
    const char *start = word + strspn(word, "-");
    char *name = xstrndup(start, strcspn(start, "="));
    const struct option *option = start == word + 2 ? option_find(name) : NULL;
    if (!option) {
        err_set(err, ERR_USAGE, "unknown option %.*s; the nearest is --%s (see 'tarn %s --help')",
                (int)strcspn(word, "="), word, option_nearest(name, command->groups),
                command->name);
    } else if (!(option->groups & (command->groups | GROUP_SETTINGS))) {
        err_set(err, ERR_USAGE, "--%s does not apply to 'tarn %s' (see 'tarn %s --help')", name,
                command->name, command->name);
        option = NULL;
    }
    free(name);
    return option;
}

/* Reads the option at **words, and leaves *words at the last word that it used. */
static int read_option(struct invocation *out, char ***words, struct err *err) {
    const struct command *command = out->command;
    const struct option *option = find_option(command, **words, err);
    if (!option)
        return -1;
    const char *value = strchr(**words, '=');
    if (value)
        value++;
    else if (!option->value_name)
        value = "true";
    else if (!(*words)[1] || text_starts_with((*words)[1], "--"))
        return err_set(err, ERR_USAGE, "--%s needs a value: %s", option->name, option->value_name);
    else
        value = *++*words;

    if (strcmp(option->name, "config") == 0 && assignments_have(&out->assignments, "config"))
        return err_set(err, ERR_USAGE, "--config is given twice; join the files into one");
    /* A script may give one set of settings to every command. */
    if (!(option->groups & (command->groups | GROUP_STORE)))
        log_warn("--%s has no effect on 'tarn %s'", option->name, command->name);
    if (assign(&out->assignments, option, value, NULL, LAYER_LINE, NULL, err) < 0)
        return err_prefix(err, "--%s", option->name);
    return 0;
}

static int read_words(struct invocation *out, char **words, struct err *err) {
    bool options_ended = false;
    for (; *words && !out->program; words++) {
        if (options_ended || **words != '-' || !(*words)[1]) {
            if (!**words)
                return err_set(err, ERR_USAGE, "an argument is empty");
            strings_add(&out->arguments, *words);
        } else if (strcmp(*words, "--") != 0) {
            if (read_option(out, &words, err) < 0)
                return -1;
        } else if (out->command->takes_program) {
            out->program = words + 1;
        } else {
            options_ended = true;
        }
    }
    return 0;
}

static int check_usage(const struct invocation *invocation, struct err *err) {
    const struct command *command = invocation->command;
    size_t count = invocation->arguments.count;
    bool lacking =
        count < command->least_arguments || (invocation->program && !*invocation->program);
    if (lacking || count > command->most_arguments)
        return err_set(err, ERR_USAGE, "too %s arguments; usage: tarn %s %s",
                       lacking ? "few" : "many", command->name, command->usage);
    return 0;
}

int invocation_read(struct invocation *out, const struct command *command, char **words,
                    struct err *err) {
    *out = (struct invocation){.command = command};
    if (read_words(out, words, err) < 0 ||
        settings_build(&out->settings, &out->assignments, err) < 0)
        return -1;
    if (out->settings.help)
        return 0;
    if (check_usage(out, err) < 0)
        return -1;
    if (!out->settings.config)
        return 0;
    if (config_read(&out->assignments, out->settings.config, err) < 0)
        return -1;
    settings_free(&out->settings);
    return settings_build(&out->settings, &out->assignments, err);
}

void invocation_free(struct invocation *invocation) {
    settings_free(&invocation->settings);
    assignments_free(&invocation->assignments);
    strings_free(&invocation->arguments);
}
