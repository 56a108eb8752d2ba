#include "cli/prometheus.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/figures.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct prometheus {
    int listener; /* belongs to `http` once that is set */
    struct MHD_Daemon *http;
    const struct daemon *daemon;
};

static int resolve(const char *address, struct addrinfo **out, struct err *err) {
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    size_t length = colon ? (size_t)(colon - address) : 0;
    bool bracketed = length > 2 && address[0] == '[' && address[length - 1] == ']';
    char *host = length == 0 ? xstrdup("127.0.0.1")
                             : xstrndup(address + bracketed, bracketed ? length - 2 : length);
    int64_t number;
    bool valid = text_to_int64(port, strlen(port), &number) && number > 0 && number < 65536 &&
                 getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, out) == 0;
    free(host);
    if (!valid)
        return err_set(err, ERR_USAGE, "'%s' is not an address; write one like 127.0.0.1:9567",
                       address);
    return 0;
}

int prometheus_open(struct prometheus **out, const char *address, struct err *err) {
    struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int rc = 0;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, 16) < 0) {
        rc = err_sys(err, errno, "cannot listen on %s", address);
        close(fd);
    } else {
        *out = xcalloc(1, sizeof **out);
        (*out)->listener = fd;
    }
    freeaddrinfo(found);
    return rc;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request_state) {
    (void)version, (void)upload, (void)upload_size, (void)request_state;
    const struct prometheus *server = context;
    struct buf body = {0};
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    } else if (strcmp(url, "/metrics") != 0 && strcmp(url, "/") != 0) {
        status = MHD_HTTP_NOT_FOUND;
    } else {
        struct daemon_stats stats;
        daemon_stats(server->daemon, &stats);
        figures_as_metrics(&stats, &body);
        table_figures_as_metrics(server->daemon, &body);
    }
    if (status != MHD_HTTP_OK)
        buf_add_text(&body, "GET /metrics\n");
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.length, body.data, MHD_RESPMEM_MUST_COPY);
    buf_free(&body);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

int prometheus_serve(struct prometheus *server, const struct daemon *daemon, struct err *err) {
    server->daemon = daemon;
    server->http =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
                         MHD_OPTION_LISTEN_SOCKET, server->listener, MHD_OPTION_CONNECTION_LIMIT,
                         32U, MHD_OPTION_CONNECTION_TIMEOUT, 10U, MHD_OPTION_END);
    return server->http ? 0 : err_set(err, ERR_IO, "cannot start the metrics server");
}

void prometheus_close(struct prometheus *server) {
    if (!server)
        return;
    if (server->http)
        MHD_stop_daemon(server->http);
    else
        close(server->listener);
    free(server);
}
