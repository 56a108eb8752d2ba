/* tests/gc/simulation/wire.h: as much of Avro and protobuf as the writers need. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

void sim_avro_number(struct buf *out, int64_t number);
void sim_avro_text(struct buf *out, const char *text);
/* The header of a container without compression. */
void sim_avro_begin(struct buf *out, const char *schema);
/* Adds a block of this one row, and empties the row. */
void sim_avro_block(struct buf *out, struct buf *row);

void sim_pb_number(struct buf *out, unsigned field, uint64_t number);
void sim_pb_text(struct buf *out, unsigned field, const char *text);
/* Empties the message. */
void sim_pb_message(struct buf *out, unsigned field, struct buf *message);
