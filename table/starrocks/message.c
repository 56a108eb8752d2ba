#include "table/starrocks/message.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { MALLOC_OVERHEAD = 16 };

/* Two bytes of input can ask for a message of hundreds, so the input's size is no bound. */
static void *allocate(void *context, size_t size) {
    size_t *spent = context;
    *spent += size + MALLOC_OVERHEAD;
    return *spent > LAKE_MAX_MESSAGE_MEMORY ? NULL : xmalloc(size);
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

void lake_message_free(void *message) {
    ProtobufCAllocator allocator = {.free = release};
    if (message)
        protobuf_c_message_free_unpacked(message, &allocator);
}

/* lake.proto declares every message field as repeated, so there is one layout to follow. */
int lake_message_walk(const ProtobufCMessage *message, lake_message_fn visit, void *context,
                      struct err *err) {
    if (visit(context, message, err) < 0)
        return -1;
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        size_t count;
        const ProtobufCMessage *const *children;
        memcpy(&count, (const char *)message + field->quantifier_offset, sizeof count);
        memcpy(&children, (const char *)message + field->offset, sizeof children);
        for (size_t i = 0; i < count; i++)
            if (lake_message_walk(children[i], visit, context, err) < 0)
                return -1;
    }
    return 0;
}

static int reject_unknown(void *context, const ProtobufCMessage *message, struct err *err) {
    (void)context;
    if (message->n_unknown_fields == 0)
        return 0;
    return err_set(err, ERR_UNSUPPORTED,
                   "its %s message has the unknown field %u, which could name a file",
                   message->descriptor->short_name, message->unknown_fields[0].tag);
}

void *lake_message_unpack(const ProtobufCMessageDescriptor *type, struct lake_bytes bytes,
                          struct err *err) {
    size_t spent = 0;
    ProtobufCAllocator allocator = {.alloc = allocate, .free = release, .allocator_data = &spent};
    ProtobufCMessage *message =
        protobuf_c_message_unpack(type, &allocator, bytes.length, bytes.data);
    if (message && lake_message_walk(message, reject_unknown, NULL, err) == 0)
        return message;
    if (message)
        lake_message_free(message);
    else if (spent > LAKE_MAX_MESSAGE_MEMORY)
        err_set(err, ERR_UNSUPPORTED, "decoding it takes more than %s",
                format_size(LAKE_MAX_MESSAGE_MEMORY).text);
    else
        err_set(err, ERR_CORRUPT, "its %s message is cut short or damaged", type->short_name);
    return NULL;
}
