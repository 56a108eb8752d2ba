#include "fs/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* A hit in the disk cache is read on the thread that got the request. */
    READER_COUNT = 16,
    /* Read-ahead that is stuck in an outage must leave room for reads that the cache can serve. */
    MAX_BACKGROUND = 4096,
    MAX_REQUESTS_AFTER_STOP = 256,
    POLL_US = 100,
};

struct reader {
    struct session *session;
    int epoll;
    pthread_t thread;
};

struct session {
    struct fuse_session *fuse;
    int quit, ended; /* eventfds */
    atomic_int failure;
    struct reader readers[READER_COUNT];
    size_t reader_count;
};

/* libfuse's messages go to the log, but for the one that explains a failed mount. */
static _Thread_local struct buf *captured;

__attribute__((format(printf, 2, 0))) static void log_libfuse(enum fuse_log_level level,
                                                              const char *fmt, va_list args) {
    char text[512];
    vsnprintf(text, sizeof text, fmt, args);
    text[strcspn(text, "\n")] = '\0';
    if (captured)
        buf_printf(captured, ": %s", text);
    else
        log_write(level <= FUSE_LOG_WARNING ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%s", text);
}

/* Set from init() until its reply is written, which happens on the same thread. */
static _Thread_local bool replying_to_init;

/* In the second word of flags. Linux offers it since 6.6, and libfuse 3.14 does not know it. */
enum { DIRECT_IO_ALLOW_MMAP = 1 << 4 };
static atomic_bool maps_direct_files;

void session_negotiate(struct fuse_conn_info *connection) {
    /* Left out: asynchronous direct I/O, whose caller cannot be killed; the check of attributes
     * before each read, since a node never changes behind the kernel's back; and locks, which the
     * kernel then keeps by itself. */
    connection->want = connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_ATOMIC_O_TRUNC |
                                              FUSE_CAP_READDIRPLUS | FUSE_CAP_PARALLEL_DIROPS);
    /* libfuse derives the size of the largest read from that of the largest write. */
    connection->max_write = CACHE_KERNEL_REQUEST;
    unsigned page_size = (unsigned)getpagesize();
    connection->max_readahead =
        page_size > CACHE_KERNEL_READ_AHEAD ? page_size : CACHE_KERNEL_READ_AHEAD;
    connection->max_background = MAX_BACKGROUND;
    connection->congestion_threshold = MAX_BACKGROUND;
    replying_to_init = true;
}

static ssize_t read_device(int fd, void *bytes, size_t length, void *context) {
    (void)context;
    ssize_t got = read(fd, bytes, length);
    const struct fuse_in_header *header = bytes;
    const struct fuse_init_in *init = (const void *)(header + 1);
    if (got >= (ssize_t)(sizeof *header + sizeof *init) && header->opcode == FUSE_INIT)
        maps_direct_files = (init->flags & FUSE_INIT_EXT) && (init->flags2 & DIRECT_IO_ALLOW_MMAP);
    return got;
}

bool session_maps_direct_files(void) {
    return maps_direct_files;
}

/* libfuse 3.14 cannot send two flags. Without the first, one slow lookup blocks its whole folder.
 * Without the second, the kernel asks for an extended attribute before every write; it promises
 * that no file here is set-user-id. */
static ssize_t write_device(int fd, struct iovec *parts, int count, void *context) {
    (void)context;
    if (replying_to_init && count == 2 && parts[1].iov_len >= sizeof(struct fuse_init_out)) {
        struct fuse_init_out *reply = parts[1].iov_base;
        reply->flags |= FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2;
        if (maps_direct_files) {
            reply->flags |= FUSE_INIT_EXT;
            reply->flags2 |= DIRECT_IO_ALLOW_MMAP;
        }
    }
    replying_to_init = false;
    return writev(fd, parts, count);
}

static struct fuse_session *new_fuse(const struct fs_options *options,
                                     const struct fuse_lowlevel_ops *operations, void *context) {
    char *list = NULL;
    char *name = xasprintf("fsname=%s", options->source_name);
    fuse_opt_add_opt_escaped(&list, name);
    fuse_opt_add_opt(&list, "subtype=tarn,noatime,default_permissions");
    if (options->read_only)
        fuse_opt_add_opt(&list, "ro");
    if (options->allow_other)
        fuse_opt_add_opt(&list, "allow_other");
    char *words[] = {"tarn", "-o", list};
    struct fuse_args args = FUSE_ARGS_INIT(COUNT_OF(words), words);
    struct fuse_session *fuse = fuse_session_new(&args, operations, sizeof *operations, context);
    fuse_opt_free_args(&args);
    free(name);
    free(list);
    return fuse;
}

static bool connect_to_kernel(struct fuse_session *fuse, const char *mountpoint) {
    static const struct fuse_custom_io io = {.read = read_device, .writev = write_device};
    if (fuse_session_mount(fuse, mountpoint) != 0)
        return false;
    int fd = fuse_session_fd(fuse);
    return fuse_session_custom_io(fuse, &io, fd) == 0 &&
           fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0;
}

int session_open(struct session **out, const struct fs_options *options,
                 const struct fuse_lowlevel_ops *operations, void *context, struct err *err) {
    int quit = eventfd(0, EFD_CLOEXEC);
    if (quit < 0)
        return err_sys(err, errno, "cannot mount on %s", options->mountpoint);
    struct session *session = xcalloc(1, sizeof *session);
    session->quit = quit;

    struct buf cause = {0};
    captured = &cause;
    fuse_set_log_func(log_libfuse);
    session->fuse = new_fuse(options, operations, context);
    bool mounted = session->fuse && connect_to_kernel(session->fuse, options->mountpoint);
    captured = NULL;
    if (mounted) {
        *out = session;
    } else {
        err_set(err, ERR_IO, "cannot mount on %s%s; check that you may write to it%s",
                options->mountpoint, buf_text(&cause),
                options->allow_other ? ", and that /etc/fuse.conf says user_allow_other"
                                     : ", and that fuse3 is installed");
        session_close(session);
    }
    buf_free(&cause);
    return mounted ? 0 : -1;
}

struct fuse_session *session_fuse(const struct session *session) {
    return session->fuse;
}

/* Returns 1 if it served a request, 0 if there was none, and -1 if none will ever come. */
static int serve_one(struct session *session, struct fuse_buf *request) {
    int length = fuse_session_receive_buf(session->fuse, request);
    if (length > 0) {
        fuse_session_process_buf(session->fuse, request);
        return 1;
    }
    if (length == -EAGAIN || length == -EINTR)
        return 0;
    if (length < 0)
        session->failure = -length;
    return -1;
}

static _Thread_local bool expects_request;

void session_expect_request(void) {
    expects_request = true;
}

/* Waking a thread on an idle core takes about as long as serving a cached read, so one that expects
 * a request stays awake for it. It yields, since the sender may need this very core. */
static int serve_expected(struct session *session, struct fuse_buf *request) {
    struct clock *clock = clock_system();
    int64_t end_us = clock->steady_us(clock) + POLL_US;
    int state = 0;
    while (state == 0 && clock->steady_us(clock) < end_us) {
        sched_yield();
        state = serve_one(session, request);
    }
    return state;
}

static void *serve(void *argument) {
    const struct reader *reader = argument;
    struct session *session = reader->session;
    struct fuse_buf request = {0};
    int state = 0;
    for (bool quitting = false; state >= 0 && !quitting;) {
        bool polls = expects_request;
        expects_request = false;
        struct epoll_event events[2];
        int count = epoll_wait(reader->epoll, events, COUNT_OF(events), polls ? 0 : -1);
        for (int i = 0; i < count; i++)
            quitting |= events[i].data.fd == session->quit;
        state =
            polls && !quitting ? serve_expected(session, &request) : serve_one(session, &request);
    }
    /* A file that was closed just now has its release still queued. */
    for (int i = 0; state > 0 && i < MAX_REQUESTS_AFTER_STOP; i++)
        state = serve_one(session, &request);
    eventfd_write(session->ended, 1);
    free(request.mem);
    return NULL;
}

static bool watch(int epoll, int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = fd};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* With an exclusive epoll each, a request wakes the first idle thread, whose caches are warm, and
 * the threads can be stopped without a signal. */
int session_start(struct session *session, int ended, struct err *err) {
    session->ended = ended;
    while (session->reader_count < READER_COUNT) {
        int epoll = epoll_create1(EPOLL_CLOEXEC);
        if (epoll < 0 || !watch(epoll, fuse_session_fd(session->fuse), EPOLLIN | EPOLLEXCLUSIVE) ||
            !watch(epoll, session->quit, EPOLLIN)) {
            err_sys(err, errno, "cannot wait for the kernel's requests");
            if (epoll >= 0)
                close(epoll);
            return -1;
        }
        struct reader *reader = &session->readers[session->reader_count];
        *reader = (struct reader){.session = session, .epoll = epoll};
        if (session->reader_count == 0) {
            reader->thread = thread_start("fuse", serve, reader);
        } else if (!thread_try_start(&reader->thread, "fuse", serve, reader)) {
            close(epoll);
            break;
        }
        session->reader_count++;
    }
    return 0;
}

int session_stop(struct session *session, struct err *err) {
    eventfd_write(session->quit, 1);
    for (; session->reader_count > 0; session->reader_count--) {
        const struct reader *reader = &session->readers[session->reader_count - 1];
        pthread_join(reader->thread, NULL);
        close(reader->epoll);
    }
    return session->failure ? err_sys(err, session->failure, "cannot read from /dev/fuse") : 0;
}

void session_close(struct session *session) {
    if (!session)
        return;
    if (session->fuse) {
        fuse_session_unmount(session->fuse);
        fuse_session_destroy(session->fuse);
    }
    close(session->quit);
    free(session);
}
