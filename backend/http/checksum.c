#include "backend/http/call.h"

#include "base/file.h"
#include "base/mem.h"

#include <arpa/inet.h>
#include <libdeflate.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

enum { STEP = 256 << 10 };

/* MD5 if there is a context for it, else the CRC. */
struct checksum {
    EVP_MD_CTX *md5;
    uint32_t crc;
};

static void add_bytes(struct checksum *sum, const void *bytes, size_t length) {
    if (sum->md5)
        EVP_DigestUpdate(sum->md5, bytes, length);
    else
        sum->crc = libdeflate_crc32(sum->crc, bytes, length);
}

static int add_file(struct checksum *sum, const struct http_exchange *exchange, struct err *err) {
    const struct store_body *body = &exchange->body;
    char *bytes = xmalloc(STEP);
    int rc = 0;
    for (uint64_t done = 0; rc == 0 && done < body->length; done += STEP) {
        size_t length = body->length - done < STEP ? body->length - done : STEP;
        if (exchange->cancelled)
            rc = err_set(err, ERR_CANCELLED, "cancelled");
        else if (pread_fully(body->fd, bytes, length, body->offset + done) != (ssize_t)length)
            rc = err_set(err, ERR_IO, "cannot read the data to upload");
        else
            add_bytes(sum, bytes, length);
    }
    free(bytes);
    return rc;
}

static void add_header(struct http_call *call, const struct checksum *sum, const char *crc_header) {
    unsigned char digest[EVP_MAX_MD_SIZE], text[2 * EVP_MAX_MD_SIZE];
    uint32_t crc = htonl(sum->crc);
    unsigned length = sizeof crc;
    memcpy(digest, &crc, sizeof crc);
    if (sum->md5)
        EVP_DigestFinal_ex(sum->md5, digest, &length);
    EVP_EncodeBlock(text, digest, (int)length);
    http_add_header(call, "%s: %s", sum->md5 ? "Content-MD5" : crc_header, text);
}

int http_add_checksum(struct http_call *call, bool md5, const char *crc_header, struct err *err) {
    const struct store_body *body = &call->exchange.body;
    struct checksum sum = {0};
    if (md5) {
        sum.md5 = EVP_MD_CTX_new();
        if (sum.md5 && !EVP_DigestInit_ex(sum.md5, EVP_md5(), NULL)) { /* FIPS mode has no MD5 */
            EVP_MD_CTX_free(sum.md5);
            sum.md5 = NULL;
        }
    }
    int rc = 0;
    if (call->document.length > 0)
        add_bytes(&sum, call->document.data, call->document.length);
    else if (body->has_crc && !sum.md5)
        sum.crc = body->crc;
    else if (body->bytes)
        add_bytes(&sum, body->bytes, body->length);
    else
        rc = add_file(&sum, &call->exchange, err);
    add_header(call, &sum, crc_header);
    EVP_MD_CTX_free(sum.md5);
    return rc < 0 ? -1 : CALL_SENDING;
}
