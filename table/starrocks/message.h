/* table/starrocks/message.h: protobuf decoding that is strict, and bounded in memory. Pure. */
#pragma once

#include "base/units.h"
#include "table/starrocks/framing.h"

#include <protobuf-c/protobuf-c.h>

/* What one decoded message may take. */
#define LAKE_MAX_MESSAGE_MEMORY (256 * MIB)

/* A message of that type, or NULL and an error. A field that the schema lacks, at any depth, is
 * ERR_UNSUPPORTED: it might name a file. */
void *lake_message_unpack(const ProtobufCMessageDescriptor *type, struct lake_bytes bytes,
                          struct err *err);
/* NULL is fine. */
void lake_message_free(void *message);

/* Gets a message and every one inside it, each before its children. -1 ends the walk. */
typedef int (*lake_message_fn)(void *context, const ProtobufCMessage *message, struct err *err);
int lake_message_walk(const ProtobufCMessage *message, lake_message_fn visit, void *context,
                      struct err *err);
