/* cli/prometheus.h: serves a daemon's figures over HTTP, at /metrics. */
#pragma once

#include "fs/daemon.h"

struct prometheus;

/* Takes the address, "[HOST:]PORT", so that a port in use fails the mount before it starts. */
int prometheus_open(struct prometheus **out, const char *address, struct err *err);
/* Answers on a thread of its own. Borrows the daemon until prometheus_close(). */
int prometheus_serve(struct prometheus *server, const struct daemon *daemon, struct err *err);
/* NULL is fine. */
void prometheus_close(struct prometheus *server);
