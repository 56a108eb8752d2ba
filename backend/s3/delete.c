/* Keys go in one batch. Those that XML cannot hold, and all on a store without batches, then go one
 * by one. A key counts as deleted only if the store has said so. */
#include "backend/s3/call.h"

#include "backend/http/xml.h"

#include <stdio.h>

static bool fits_batch(const struct store_deletion *item) {
    struct err ignored;
    return s3_check_key(item->key, &ignored) == 0 && xml_can_hold(item->key);
}

static void set_result(struct store_deletion *item, const struct err *failure) {
    item->result = failure ? failure->code : ERR_NONE;
    snprintf(item->reason, sizeof item->reason, "%s", failure ? failure->msg : "");
}

static int after_single(struct s3_call *call, struct err *err);

static int delete_next_single(struct s3_call *call) {
    for (; call->index < call->request->remove.count; call->index++) {
        struct store_deletion *item = &call->request->remove.items[call->index];
        struct err failure;
        if (call->batch_done && fits_batch(item))
            continue;
        if (s3_check_key(item->key, &failure) < 0) {
            set_result(item, &failure);
            continue;
        }
        s3_send(call, "DELETE", item->key, after_single);
        url_add_parameter(&call->query, "versionId", item->version_id);
        return S3_SENDING;
    }
    return 0;
}

static int after_single(struct s3_call *call, struct err *err) {
    bool gone = s3_refused_with(call, "NoSuchKey") || s3_refused_with(call, "NoSuchVersion") ||
                s3_check(call, err) == 0;
    set_result(&call->request->remove.items[call->index++], gone ? NULL : err);
    return delete_next_single(call);
}

/* Returns how many. */
static size_t batch_items(const struct s3_call *call, struct store_deletion **items) {
    size_t count = 0;
    for (size_t i = 0; i < call->request->remove.count; i++)
        if (fits_batch(&call->request->remove.items[i]))
            items[count++] = &call->request->remove.items[i];
    return count;
}

static int after_batch(struct s3_call *call, struct err *err) {
    if (s3_check(call, err) < 0) {
        if (err->code != ERR_UNSUPPORTED)
            return -1;
        call->s3->refuses_batches = true;
        return delete_next_single(call);
    }
    struct store_deletion *items[STORE_MAX_DELETIONS];
    if (s3_read_deletions(&call->exchange.reply.body, items, batch_items(call, items), err) < 0)
        return -1;
    call->batch_done = true;
    return delete_next_single(call);
}

int s3_delete(struct s3_call *call, struct err *err) {
    if (call->request->remove.count > STORE_MAX_DELETIONS)
        return err_set(err, ERR_INVALID, "more than %d keys at once", STORE_MAX_DELETIONS);
    call->exchange.once = !call->request->remove.repeat;
    struct store_deletion *items[STORE_MAX_DELETIONS];
    size_t count = batch_items(call, items);
    if (count == 0 || call->s3->refuses_batches)
        return delete_next_single(call);

    s3_send(call, "POST", NULL, after_batch);
    url_add_parameter(&call->query, "delete", "");
    buf_add_text(&call->document, "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < count; i++) {
        buf_add_text(&call->document, "<Object>");
        xml_add_element(&call->document, "Key", items[i]->key);
        if (items[i]->version_id)
            xml_add_element(&call->document, "VersionId", items[i]->version_id);
        buf_add_text(&call->document, "</Object>");
    }
    buf_add_text(&call->document, "</Delete>");
    return s3_add_checksum(call, err);
}
