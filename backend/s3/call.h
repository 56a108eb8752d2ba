/* backend/s3/call.h: what the files of the S3 store share.
 *
 * A call carries one store request through one or more HTTP exchanges. It moves in steps, on
 * whichever thread is at hand but never on two at once. A step returns 0 when the request has
 * succeeded, -1 when it has failed, or what s3_send() returned. */
#ifndef TARN_BACKEND_S3_CALL_H
#define TARN_BACKEND_S3_CALL_H

#include "backend/aws/credentials.h"
#include "backend/s3/address.h"
#include "backend/s3/replies.h"
#include "backend/s3/s3.h"
#include "base/lock.h"

#define TOKEN_HEADER "x-amz-meta-tarn-token"

enum { S3_MOST_DELETIONS = 1000 };

struct s3 {
    struct store base;
    struct s3_address address;
    struct clock *clock;
    struct http *http;
    struct credentials *credentials; /* NULL: requests go unsigned */
    char *sse, *sse_kms_key_id, *storage_class;
    bool requester_pays;
    struct pool *workers; /* for checksums and long replies */
    atomic_bool refuses_crc, refuses_batches, refuses_batch_conditions;
    atomic_bool is_amazon;           /* by its replies */
    _Atomic int64_t bucket_seen_us;  /* when a reply last proved that the bucket exists */
    _Atomic int64_t signing_skew_ms; /* added to the host's time */
    _Atomic int64_t epoch_ms;        /* the store's time less the steady clock; 0 before a reply */
    struct lock lock;                /* for all below, and each request's `state` */
    pthread_cond_t idle;
    char region[AWS_REGION_SIZE];
    size_t calls;
};

struct s3_call;
typedef int (*s3_step)(struct s3_call *call, struct err *err);

struct s3_call {
    struct http_exchange exchange;
    struct s3 *s3;
    struct store_request *request;
    s3_step step;

    /* The exchange to come. s3_send() empties these; the step then fills them. */
    const char *key;
    struct buf query; /* parameters are added in the order of their names */
    struct strings headers;
    struct buf document; /* an XML body; other bodies go in `exchange.body` */

    /* The exchange that was sent. */
    struct s3_target target;
    char region[AWS_REGION_SIZE];
    const struct aws_keys *keys;
    int64_t signed_ms;
    unsigned resends;
    bool refused; /* by its status, or by an error inside a 200 */
    struct s3_error error;

    /* Progress, each for the operations that need it. */
    struct err verdict;           /* a failure found outside a step, for the next to report */
    uint64_t to_skip, to_deliver; /* of a GET's body */
    size_t index;                 /* the key or upload at hand */
    unsigned part_pages;          /* read of that upload */
    bool whole_bucket;            /* uploads are listed without the prefix */
    struct strings inherited;     /* headers that give a new object its source's attributes */
    s3_step after_source;
    bool has_source, inherits_encryption;
    bool checks_source;     /* of a copy, in the store's stead */
    bool unconditional;     /* the delete that was sent left its conditions out */
    bool condition_refused; /* for the key at hand */
    bool checksum_changed, batch_done;
};

/* call.c */

enum { S3_SENDING = 1 };
/* Begins the next exchange, for a key or (NULL) the bucket. It is sent when the step returns, and
 * `next` runs once a whole reply has come. */
int s3_send(struct s3_call *call, const char *method, const char *key, s3_step next);
__attribute__((format(printf, 2, 3))) void s3_add_header(struct s3_call *call, const char *fmt,
                                                         ...);
/* Runs the call's step. The call may be gone afterwards. */
void s3_advance(void *argument);

/* refusal.c */

/* Fails with the reply's error if it is one. */
int s3_check(struct s3_call *call, struct err *err);
bool s3_refused_with(const struct s3_call *call, const char *code);
bool s3_precondition_failed(const struct s3_call *call);
/* Whether the reply comes from that kind of server. */
bool s3_server_is(const struct s3_call *call, const char *name);
/* ERR_INVALID for a key that a server or proxy could take for another, or for the bucket. */
int s3_check_key(const char *key, struct err *err);

/* checksum.c */

/* Ends a step: reads the body or document, and adds a header with its checksum. */
int s3_add_checksum(struct s3_call *call, struct err *err);
/* Whether the store has refused the kind of checksum. The next will then be of another. */
bool s3_checksum_refused(struct s3_call *call);

/* attributes.c */

/* Asks for those of the write's source, if it has one, and goes on with `next`. */
int s3_read_attributes(struct s3_call *call, s3_step next, struct err *err);
/* Adds the headers of a new object. */
void s3_add_attributes(struct s3_call *call);

/* read.c */

/* Like s3_check(), with ERR_NOT_FOUND and ERR_STALE. It may need an exchange of its own, and the
 * call then fails after that. */
int s3_check_found(struct s3_call *call, struct err *err);

/* The first steps: read.c, list.c, write.c, delete.c. */
int s3_head(struct s3_call *call, struct err *err);
int s3_get(struct s3_call *call, struct err *err);
int s3_list(struct s3_call *call, struct err *err);
int s3_list_versions(struct s3_call *call, struct err *err);
int s3_list_uploads(struct s3_call *call, struct err *err);
int s3_versioning(struct s3_call *call, struct err *err);
int s3_publish(struct s3_call *call, struct err *err); /* PUT and COMPLETE */
int s3_copy(struct s3_call *call, struct err *err);    /* COPY and COPY_PART */
int s3_upload_begin(struct s3_call *call, struct err *err);
int s3_upload_part(struct s3_call *call, struct err *err);
int s3_upload_abort(struct s3_call *call, struct err *err);
int s3_delete(struct s3_call *call, struct err *err);

#endif
