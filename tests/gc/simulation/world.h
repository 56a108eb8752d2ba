/* tests/gc/simulation/world.h: all that one seed's run consists of. docs/simulation.md says what
 * writers may do and what is checked. There is one thread. Every name starts with sim_, because
 * these files are in the library that all test programs link. */
#pragma once

#include "base/clock.h"
#include "tests/gc/simulation/bucket.h"
#include "tests/gc/simulation/set.h"
#include "tests/support/unit.h"

#define SIM_NEVER INT64_MAX
#define SIM_SINK_PATIENCE_MS (90 * DAY_MS)
#define SIM_URL "s3://bucket"

enum { SIM_MAX_TABLES = 32, SIM_HOSTS = 3 };

enum sim_kind {
    SIM_DATA,
    SIM_METADATA, /* it goes like data, once no version needs it */
    SIM_LOG,      /* only its writer may remove it, unless Tarn was asked to */
    SIM_FOREIGN,
};

/* Something that a writer or a user has written. It is remembered after it has gone. */
struct sim_file {
    int id; /* its place in `files`, and its number in a set */
    char *key;
    struct buf content;
    enum sim_kind kind;
    struct sim_table *owner; /* NULL for a foreign file */
    int64_t mtime_ms;
    int64_t late_ms; /* when a table last named it while none that Tarn may read needed it, or 0 */
    bool committed;
    bool returned;  /* its table has named it again, after a version that did not */
    bool withdrawn; /* its writer removed it, so nobody can ask for it */
    bool trashed;   /* Tarn deleted it, and can still put it back */
    bool opened;    /* by some host, at some time */
    bool put_back;
    bool put_back_later;   /* after another pass could have taken its metadata */
    int64_t undo_until_ms; /* since Tarn deleted it */
};

struct sim_version {
    struct sim_set live;  /* the data files that it reads */
    struct sim_set needs; /* those, its metadata, and all else that it offers */
    int64_t begun_ms, replaced_ms;
};

enum sim_operation { SIM_APPEND, SIM_OVERWRITE, SIM_COMPACT, SIM_RESTORE, SIM_ADOPT };

/* A commit in the making. */
struct sim_change {
    enum sim_operation operation;
    struct sim_set added, removed;
    struct sim_file *prepared; /* the manifest or transaction log that names `added`, or NULL */
    int64_t begun_ms;
    bool by_sink;
    bool drafted; /* it is decided, and waits in _delta_log/.tmp/ */
};

/* A file that is out of order until the table is repaired. */
struct sim_damage {
    char *key;
    struct sim_file *original; /* NULL if the key should not exist */
};

enum sim_access { SIM_READABLE, SIM_NO_READS, SIM_NO_LISTING };

struct sim_table {
    int id;
    const char *root;
    const struct sim_table *outer; /* the table in whose folder it lies, or NULL */
    const struct sim_format *format;
    void *state;              /* the format's; one allocation */
    int64_t retention_ms;     /* in force: its own, or that of a stored rule */
    int64_t own_retention_ms; /* as its properties say */
    bool partitioned;
    bool by_catalog; /* the bucket does not show which version is current */
    struct sim_version *versions;
    size_t version_count;

    int64_t appended_ms; /* the last commit of new rows */
    int64_t changed_ms;  /* the last commit that added or removed any file */
    int64_t sink_ms;     /* the streaming sink's last commit, or 0 */
    int64_t forgot_ms;   /* when its writer last removed a record of its past, or 0 */
    int64_t dropped_ms;  /* or SIM_NEVER */
    bool stalled;
    struct sim_change waiting; /* if `stalled` */
    bool staging;              /* its files are being written elsewhere, to be copied in */
    struct sim_set to_copy;
    bool metadata_first; /* the order of that copy */

    struct sim_damage damage; /* if its key is set */
    enum sim_access access;
};

/* One command, or one pass of a reaper. */
struct sim_pass {
    struct sim_host *host;
    const char *prefix; /* it may delete under this */
    bool one_table;     /* and leaves the tables inside to passes of their own */
    const char *target; /* the command's TARGET, or the mount's SOURCE */
    int64_t began_ms;
    int64_t searched_ms;    /* the earliest at which the search that it relies on can have begun */
    struct sim_pass *outer; /* another host's, which waits for a reply meanwhile */
    size_t audit_offset;    /* the length of the audit log when it began */

    unsigned requests;
    unsigned fault_odds, kill_odds, meddle_odds; /* one request in so many; 0: none */
    bool killed, troubled, overlapped;           /* what did happen */
    struct sim_set raced;         /* files that their table named again before they went */
    struct sim_set lost_metadata; /* the metadata files that it has deleted */
};

struct sim_host {
    struct sim *sim;
    int id;
    const char *prefix; /* of its source */
    char *state_dir;
    struct clock clock;
    struct store store;
    int64_t skew_ms, reply_skew_ms; /* of its clock, and of the time in the store's replies */
    bool has_reply;
    bool shortens; /* it has --reclaim snapshots,log */
    struct sim_set open;
    struct sim_process *process; /* NULL while Tarn is not running */
};

struct sim {
    struct rng rng;
    int64_t now_ms; /* the true time */
    struct sim_bucket bucket;
    struct sim_file *files[SIM_SET_SIZE];
    int file_count;
    struct sim_table *tables[SIM_MAX_TABLES];
    int table_count;
    struct sim_host hosts[SIM_HOSTS];
    struct sim_pass *pass;           /* the innermost that is running, or NULL */
    int64_t searches_serve_until_ms; /* those that reapers have made so far */
    /* Lets others act while the pass waits for a reply. */
    void (*meddle)(struct sim *sim);
    /* The folders for which a longer retention, and `reclaim`, are stored; each may be NULL. */
    const char *retain_scope, *reclaim_scope;
    bool may_shorten;       /* in this seed, hosts and rules may ask for a shorter history */
    struct sim_set omitted; /* the kinds of step that this seed lacks */

    bool verbose; /* the story has every request */
    bool failed;
    struct buf story;
    struct sim_counts {
        uint64_t passes, requests, trashed, put_back, expired, kills, expiries, cleaned, rules;
    } counts;
};

unsigned sim_below(struct sim *sim, unsigned bound);
/* True once in `odds` times; never for 0. */
bool sim_one_in(struct sim *sim, unsigned odds);
/* A member, or -1 if there is none. */
int sim_pick(struct sim *sim, const struct sim_set *set);
#define SIM_CHOOSE(sim, array) ((array)[sim_below(sim, sizeof(array) / sizeof *(array))])

struct sim_uuid {
    char text[37];
};

struct sim_uuid sim_uuid(struct sim *sim);

/* Adds a line to the story. */
__attribute__((format(printf, 2, 3))) void sim_tell(struct sim *sim, const char *fmt, ...);
/* Ends the story with this line, unless it has ended already. */
__attribute__((format(printf, 2, 3))) void sim_fail(struct sim *sim, const char *fmt, ...);

/* Writes a file now, at the key that `fmt` gives. It takes `content`; NULL makes some up. */
__attribute__((format(printf, 5, 6))) struct sim_file *
sim_write(struct sim *sim, struct sim_table *owner, enum sim_kind kind, struct buf *content,
          const char *fmt, ...);
/* Puts the file into the bucket, with the time that it had. */
void sim_place(struct sim *sim, struct sim_file *file);
/* Its writer removes it. */
void sim_withdraw(struct sim *sim, struct sim_file *file);
bool sim_in_place(const struct sim *sim, const struct sim_file *file);
/* How many copies of it lie elsewhere in the bucket. */
size_t sim_copies(const struct sim *sim, const struct sim_file *file);

/* Frees the bucket, the files and the tables. */
void sim_free_world(struct sim *sim);
