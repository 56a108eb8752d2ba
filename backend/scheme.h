/* backend/scheme.h: the kinds of store, and the addresses that name them. Pure, but for open().
 *
 * An address is a URL in the one spelling that a store gives its own: "s3://bucket/key" or
 * "file:///path". That of a folder ends with a '/'. */
#pragma once

#include "backend/source.h"

/* The address of this host's "/". */
#define LOCAL_TOP "file:///"

/* What a store's folder gives the table in scheme.c. */
struct scheme {
    const char *names[4]; /* the store's own spelling, then its aliases, then NULL */
    bool local;           /* a path of this host follows the "://" */
    unsigned slots;       /* how many requests may run at once */
    /* Opens what follows the "://", as a store that tries each request once. The caller frees
     * *prefix, which is "" or ends in '/', after a failure too. */
    int (*open)(struct store **out, char **prefix, const char *rest,
                const struct source_options *options, struct clock *clock, struct err *err);
    /* Adds the server's address and the remedy to the failure of the first listing. A local store
     * needs none. */
    void (*explain_failure)(struct store *store, const char *prefix, struct err *err);
};

/* The scheme with that name or alias, in any letter case. NULL if no store has it. */
const struct scheme *scheme_named(const char *name, size_t length);
/* The scheme of a URL that can be opened, and in *rest what follows its "://". Otherwise NULL. */
const struct scheme *scheme_of(const char *url, const char **rest);

/* The length of "scheme" in "scheme:/...", known or not; 0 for a path. */
size_t uri_scheme_length(const char *uri);
/* Appends "scheme://authority" as an address spells it, and returns the path. It takes what table
 * metadata holds: aliases, "file:/p", "file://localhost/p" and "/p". */
const char *uri_add_origin(struct buf *out, const char *uri);
/* The address of a folder that a user names by a URL or an absolute path. The caller frees it. */
char *uri_of_folder(const char *text);
/* Whether an address, or a store's url or identity, belongs to a file system and not a bucket. */
bool uri_is_local(const char *address);
/* The path in a local address, or NULL for any other text. */
const char *uri_local_path(const char *address);
/* The path if the text is a local address, and else the text itself. */
const char *uri_or_path(const char *text);
