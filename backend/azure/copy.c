/* Copy Blob. The service may answer before it has made the copy, and the destination is then an
 * empty blob. So the request ends only once the copy is whole, and a copy that fails is removed. */
#include "backend/azure/call.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <sys/param.h>

enum { FIRST_PAUSE_US = 20 * 1000, LONGEST_PAUSE_US = 2000 * 1000 };

static int64_t now_us(const struct http_call *call) {
    return call->store->clock->steady_us(call->store->clock);
}

static int report_failure(struct http_call *call, struct err *err) {
    (void)call;
    return err_set(err, ERR_TRANSIENT, "the service did not finish the copy");
}

static int remove_remains(struct http_call *call, struct err *err) {
    char *etag = http_read_etag(http_header(&call->exchange.reply, "etag"));
    if (!etag)
        return report_failure(call, err);
    http_send(call, "DELETE", call->request->key, report_failure);
    http_add_header(call, "If-Match: \"%s\"", etag);
    free(etag);
    return CALL_SENDING;
}

static int after_look(struct http_call *call, struct err *err);

static int look_again(struct http_call *call, struct err *err) {
    (void)err;
    struct azure_call *state = azure_state(call);
    state->pause_us = MIN(MAX(2 * state->pause_us, FIRST_PAUSE_US), LONGEST_PAUSE_US);
    http_send(call, "HEAD", call->request->key, after_look);
    call->exchange.not_before_us = now_us(call) + state->pause_us;
    return CALL_SENDING;
}

static int after_abort(struct http_call *call, struct err *err) {
    bool has_ended = azure_refused_with(call, "NoPendingCopyOperation");
    if (!has_ended && azure_check(call, err) < 0)
        return -1;
    azure_state(call)->was_aborted = true;
    return http_send(call, "HEAD", call->request->key, after_look);
}

static bool has_stalled(const struct http_call *call) {
    return (now_us(call) - azure_state(call)->progress_us) / 1000 >= call->exchange.stall_ms;
}

static int wait_for_copy(struct http_call *call, struct err *err) {
    struct azure_call *state = azure_state(call);
    const char *progress = http_header(&call->exchange.reply, "x-ms-copy-progress");
    if (!text_equal(progress, state->progress)) {
        text_assign(&state->progress, progress);
        state->progress_us = now_us(call);
    }
    if (!has_stalled(call))
        return look_again(call, err);
    if (state->was_aborted)
        return report_failure(call, err);
    http_send(call, "PUT", call->request->key, after_abort);
    url_add_parameter(&call->query, "comp", "copy");
    url_add_parameter(&call->query, "copyid", state->copy_id);
    http_add_header(call, "x-ms-copy-action: abort");
    return CALL_SENDING;
}

static int follow_copy(struct http_call *call, struct err *err) {
    const char *status = http_header(&call->exchange.reply, "x-ms-copy-status");
    if (text_equal(status, "success"))
        return azure_after_publishing(call, err);
    if (text_equal(status, "failed") || text_equal(status, "aborted"))
        return remove_remains(call, err);
    return wait_for_copy(call, err);
}

static int after_look(struct http_call *call, struct err *err) {
    int rc = azure_check_blob(call, err);
    if (rc < 0 && err->code != ERR_NOT_FOUND)
        return err_may_pass(err->code) && !has_stalled(call) ? look_again(call, err) : -1;
    if (rc < 0 ||
        !text_equal(http_header(&call->exchange.reply, "x-ms-copy-id"), azure_state(call)->copy_id))
        return err_set(err, ERR_TRANSIENT, "another write of the key got in the way of the copy");
    return follow_copy(call, err);
}

static int after_start(struct http_call *call, struct err *err) {
    struct azure_call *state = azure_state(call);
    if (azure_check(call, err) < 0)
        return azure_blame_source(call, err);
    state->copy_id = xstrdup(http_header(&call->exchange.reply, "x-ms-copy-id"));
    state->progress_us = now_us(call);
    return state->copy_id ? follow_copy(call, err) : report_failure(call, err);
}

static int start_copy(struct http_call *call, struct err *err) {
    if (azure_copies_by_block(call))
        return azure_copy_by_block(call, err);
    const struct azure_call *state = azure_state(call);
    http_send(call, "PUT", call->request->key, after_start);
    azure_add_source(call, state->source.etag, false);
    for (size_t i = 0; i < state->traits.count; i++)
        http_add_header(call, "%s", state->traits.items[i]);
    return CALL_SENDING;
}

int azure_copy(struct http_call *call, struct err *err) {
    return azure_find_traits(call, start_copy, err);
}

static int after_source_check(struct http_call *call, struct err *err) {
    if (azure_check_source(call, err) == 0)
        *err = call->verdict;
    return -1;
}

int azure_blame_source(struct http_call *call, struct err *err) {
    if (call->exchange.reply.status == 412 && !azure_refused_with(call, "LeaseIdMissing"))
        return err_set(err, ERR_STALE, "from %s: the object has changed",
                       call->request->write.source_key);
    if (err_may_pass(err->code))
        return -1;
    call->verdict = *err;
    return http_send(call, "HEAD", call->request->write.source_key, after_source_check);
}
