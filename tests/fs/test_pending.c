#include "base/clock.h"
#include "base/pool.h"
#include "fs/pending.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <semaphore.h>

/* It and the three functions below stand in for libfuse's, so that a reply can be slow. */
struct fuse_req {
    struct pendings pendings;
    struct pending pending;
    sem_t reply_began;
    atomic_int replies, error;
};

int fuse_reply_iov(fuse_req_t req, const struct iovec *iov, int count) {
    (void)iov, (void)count;
    sem_post(&req->reply_began);
    clock_system()->sleep_ms(clock_system(), 200);
    req->replies++;
    return 0;
}

int fuse_reply_err(fuse_req_t req, int err) {
    req->error = err;
    req->replies++;
    return 0;
}

int fuse_req_interrupted(fuse_req_t req) {
    (void)req;
    return 0;
}

static void begin(struct fuse_req *req) {
    sem_init(&req->reply_began, 0, 0);
    pendings_init(&req->pendings);
    pendings_start(&req->pendings);
    pending_add(&req->pendings, &req->pending, req);
}

static void *reply(void *argument) {
    struct fuse_req *req = argument;
    pending_reply(&req->pendings, &req->pending, NULL, 0, 0);
    return NULL;
}

static void stopping_outlasts_a_reply_that_is_under_way(void **state) {
    (void)state;
    struct fuse_req req = {0};
    begin(&req);
    pthread_t replier = thread_start("test", reply, &req);
    sem_wait(&req.reply_began);
    pendings_stop(&req.pendings);
    int replies_at_stop = req.replies;
    pthread_join(replier, NULL);
    pendings_destroy(&req.pendings);
    assert_int_equal(replies_at_stop, 1);
    assert_int_equal(req.error, 0);
}

static void a_reply_that_comes_after_the_stop_is_not_sent(void **state) {
    (void)state;
    struct fuse_req req = {0};
    begin(&req);
    pendings_stop(&req.pendings);
    reply(&req);
    pendings_destroy(&req.pendings);
    assert_int_equal(req.replies, 1);
    assert_int_equal(req.error, EIO);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stopping_outlasts_a_reply_that_is_under_way),
        cmocka_unit_test(a_reply_that_comes_after_the_stop_is_not_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
