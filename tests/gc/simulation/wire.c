#include "tests/gc/simulation/wire.h"

#include <string.h>

static const char sync_marker[] = "0123456789abcdef";

static void add_varint(struct buf *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        buf_add_char(out, (char)(number | 0x80));
    buf_add_char(out, (char)number);
}

void sim_avro_number(struct buf *out, int64_t number) {
    add_varint(out, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

void sim_avro_text(struct buf *out, const char *text) {
    sim_avro_number(out, (int64_t)strlen(text));
    buf_add_text(out, text);
}

void sim_avro_begin(struct buf *out, const char *schema) {
    buf_add_text(out, "Obj\1");
    sim_avro_number(out, 2);
    sim_avro_text(out, "avro.schema");
    sim_avro_text(out, schema);
    sim_avro_text(out, "avro.codec");
    sim_avro_text(out, "null");
    sim_avro_number(out, 0);
    buf_add_text(out, sync_marker);
}

void sim_avro_block(struct buf *out, struct buf *row) {
    sim_avro_number(out, 1);
    sim_avro_number(out, (int64_t)row->length);
    buf_add(out, row->data, row->length);
    buf_add_text(out, sync_marker);
    buf_free(row);
}

void sim_pb_number(struct buf *out, unsigned field, uint64_t number) {
    add_varint(out, field << 3);
    add_varint(out, number);
}

static void add_bytes(struct buf *out, unsigned field, const char *bytes, size_t length) {
    add_varint(out, field << 3 | 2);
    add_varint(out, length);
    buf_add(out, bytes, length);
}

void sim_pb_text(struct buf *out, unsigned field, const char *text) {
    add_bytes(out, field, text, strlen(text));
}

void sim_pb_message(struct buf *out, unsigned field, struct buf *message) {
    add_bytes(out, field, buf_text(message), message->length);
    buf_free(message);
}
