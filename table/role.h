/* table/role.h: what a key is to a table, judged by its name alone. Pure, and quick. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct format;

enum key_role {
    KEY_OTHER,      /* nothing that a format knows */
    KEY_DATA,       /* named like a table's data file */
    KEY_JOB_MARKER, /* says that a job has finished the files around it, as `_SUCCESS` does */
    /* The rest lie in a table's log folders. */
    KEY_LOG,     /* any file there that is none of the following */
    KEY_DRAFT,   /* two hosts may pick this name, so it is stored only once it is renamed */
    KEY_POINTER, /* rewritten in place, to show readers where to start */
    KEY_VERSION, /* a new version, which counts once a catalog or a coordinator accepts it */
    KEY_COMMIT,  /* a new version, which belongs to whoever takes this name first */
};

struct key_info {
    enum key_role role;
    const struct format *format; /* whose log folder the key lies in, or NULL */
    /* The length of that table's root. For a key that speaks of its own folder (a pointer, or
     * `_SUCCESS`), and for one outside any log, the length of that folder. */
    size_t root_length;
    /* The name proves that it is a table's. Anyone may have a folder that is called "log/". */
    bool certain;
    /* It tells readers that other files under `root_length` are complete. */
    bool publishes;
    bool readable; /* its format's list_added() can tell which files those are */
};

/* Asks every registered format. The innermost log folder counts. A key that ends in '/' stands for
 * any file in that folder. */
struct key_info key_info(const char *key);
/* The same for a path below the root of a table whose format is known. */
enum key_role format_role(const struct format *format, const char *path);

bool key_is_commit(const char *key);
bool key_is_draft(const char *key);
bool key_in_log_folder(const char *key);
/* Whether the key is reason enough to spend requests on a search for a table above it. */
bool key_suggests_table(const char *key);
/* The length of the root if the key is certain to be in a table's log, else that of its folder. */
size_t key_table_length(const char *key);
/* The length of the key without a `#n` at its end: the name that such a file is renamed to. */
size_t key_final_length(const char *key);
/* Whether a name is one that a table's writer gives a data file, and never uses again. */
bool name_is_unique_data(const char *name);
/* Whether the folder lies where a job's tasks write from many hosts, and its driver then publishes
 * whatever it finds. */
bool folder_is_job_scratch(const char *prefix);
/* The length of the outermost such folder that holds the key and lies below the key's first `from`
 * bytes, which are a prefix; or 0. */
size_t key_job_scratch_length(const char *key, size_t from);

/* Hadoop keeps the checksums of NAME in .NAME.crc. Gives the key of NAME, to be freed, or NULL. */
char *key_checksummed(const char *key);
