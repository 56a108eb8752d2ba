/* Keys go in one batch. Those that XML cannot hold, and all on a store without batches, then go one
 * by one. A key counts as deleted only if the store has said so.
 *
 * A store that does not understand a condition gets the delete again without it. One that says a
 * condition has failed is asked for the object's ETag, since some say so of a missing key too. */
#include "backend/s3/call.h"

#include "backend/http/xml.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

static bool fits_batch(const struct store_deletion *item) {
    struct err ignored;
    return s3_check_key(item->key, &ignored) == 0 && xml_can_hold(item->key);
}

static void set_result(struct store_deletion *item, const struct err *failure) {
    item->result = failure ? failure->code : ERR_NONE;
    snprintf(item->reason, sizeof item->reason, "%s", failure ? failure->msg : "");
}

static bool has_condition(const struct store_deletion *item) {
    return item->if_match && *item->if_match && !item->version_id;
}

static bool condition_not_understood(const struct s3_call *call) {
    return call->exchange.reply.status == 501 || s3_refused_with(call, "NotImplemented") ||
           s3_refused_with(call, "MalformedXML") || s3_refused_with(call, "InvalidArgument") ||
           s3_refused_with(call, "InvalidRequest");
}

static struct store_deletion *item_at_hand(const struct s3_call *call) {
    return &call->request->remove.items[call->index];
}

static int after_single(struct s3_call *call, struct err *err);
static int after_etag_check(struct s3_call *call, struct err *err);

static int send_single(struct s3_call *call, bool conditional) {
    const struct store_deletion *item = item_at_hand(call);
    s3_send(call, "DELETE", item->key, after_single);
    url_add_parameter(&call->query, "versionId", item->version_id);
    call->unconditional = !conditional;
    if (conditional)
        s3_add_header(call, "If-Match: \"%s\"", item->if_match);
    return S3_SENDING;
}

static int check_etag(struct s3_call *call, bool condition_refused) {
    call->condition_refused = condition_refused;
    return s3_send(call, "HEAD", item_at_hand(call)->key, after_etag_check);
}

static bool looks_first(const struct s3_call *call) {
    return call->request->remove.look_first && !call->s3->is_amazon;
}

static int delete_next_single(struct s3_call *call) {
    for (; call->index < call->request->remove.count; call->index++) {
        struct store_deletion *item = item_at_hand(call);
        struct err failure;
        if (call->batch_done && fits_batch(item)) {
            if (has_condition(item) && item->result == ERR_STALE)
                return check_etag(call, true);
            if (!has_condition(item) || item->result != ERR_UNSUPPORTED)
                continue;
        }
        if (s3_check_key(item->key, &failure) < 0)
            set_result(item, &failure);
        else if (has_condition(item) && looks_first(call))
            return check_etag(call, false);
        else
            return send_single(call, has_condition(item));
    }
    return 0;
}

static int finish_single(struct s3_call *call, const struct err *failure) {
    set_result(item_at_hand(call), failure);
    call->index++;
    return delete_next_single(call);
}

static int after_etag_check(struct s3_call *call, struct err *err) {
    if (call->exchange.reply.status == 404 && !s3_refused_with(call, "NoSuchBucket"))
        return finish_single(call, NULL);
    if (s3_check(call, err) < 0)
        return finish_single(call, err);
    char *etag = s3_read_etag(http_header(&call->exchange.reply, "etag"));
    bool same = text_equal(etag, item_at_hand(call)->if_match);
    free(etag);
    if (same) /* SeaweedFS can refuse the very ETag that it lists */
        return send_single(call, !call->condition_refused);
    err_set(err, ERR_STALE, "the object has changed");
    return finish_single(call, err);
}

static int after_single(struct s3_call *call, struct err *err) {
    if (!call->unconditional && s3_precondition_failed(call))
        return check_etag(call, true);
    if (!call->unconditional && condition_not_understood(call))
        return send_single(call, false);
    bool gone = s3_refused_with(call, "NoSuchKey") || s3_refused_with(call, "NoSuchVersion") ||
                s3_check(call, err) == 0;
    return finish_single(call, gone ? NULL : err);
}

/* Returns how many. */
static size_t batch_items(const struct s3_call *call, struct store_deletion **items) {
    size_t count = 0;
    for (size_t i = 0; i < call->request->remove.count; i++)
        if (fits_batch(&call->request->remove.items[i]))
            items[count++] = &call->request->remove.items[i];
    return count;
}

static bool batch_has_condition(const struct s3_call *call) {
    for (size_t i = 0; i < call->request->remove.count; i++)
        if (has_condition(&call->request->remove.items[i]))
            return true;
    return false;
}

static int send_batch(struct s3_call *call, bool conditional, struct err *err);

static int after_batch(struct s3_call *call, struct err *err) {
    if (!call->unconditional && condition_not_understood(call))
        return send_batch(call, false, err);
    if (s3_check(call, err) < 0) {
        if (err->code != ERR_UNSUPPORTED)
            return -1;
        call->s3->refuses_batches = true;
        return delete_next_single(call);
    }
    if (call->unconditional && batch_has_condition(call))
        call->s3->refuses_batch_conditions = true;
    struct store_deletion *items[S3_MOST_DELETIONS];
    if (s3_read_deletions(&call->exchange.reply.body, items, batch_items(call, items), err) < 0)
        return -1;
    call->batch_done = true;
    return delete_next_single(call);
}

static int send_batch(struct s3_call *call, bool conditional, struct err *err) {
    struct store_deletion *items[S3_MOST_DELETIONS];
    size_t count = batch_items(call, items);
    if (count == 0)
        return delete_next_single(call);
    s3_send(call, "POST", NULL, after_batch);
    call->unconditional = !conditional;
    url_add_parameter(&call->query, "delete", "");
    buf_add_text(&call->document, "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < count; i++) {
        buf_add_text(&call->document, "<Object>");
        xml_add_element(&call->document, "Key", items[i]->key);
        if (items[i]->version_id)
            xml_add_element(&call->document, "VersionId", items[i]->version_id);
        if (conditional && has_condition(items[i]))
            xml_add_element(&call->document, "ETag", items[i]->if_match);
        buf_add_text(&call->document, "</Object>");
    }
    buf_add_text(&call->document, "</Delete>");
    return s3_add_checksum(call, err);
}

int s3_delete(struct s3_call *call, struct err *err) {
    if (call->request->remove.count > S3_MOST_DELETIONS)
        return err_set(err, ERR_INVALID, "more than %d keys at once", S3_MOST_DELETIONS);
    call->exchange.once = !call->request->remove.repeat;
    if (call->s3->refuses_batches || call->request->remove.look_first)
        return delete_next_single(call);
    return send_batch(call, batch_has_condition(call) && !call->s3->refuses_batch_conditions, err);
}
