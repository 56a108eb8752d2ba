#include "cli/command.h"
#include "cli/output.h"
#include "fs/mountpoint.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

/* A descriptor that becomes readable when the mount's daemon has exited, or -1 if it already has or
 * cannot be reached. */
static int watch_daemon(const char *mountpoint) {
    struct err ignored;
    int socket = control_connect(mountpoint, &ignored);
    if (socket < 0)
        return -1;
    int watch = pidfd_open(control_peer(socket), 0);
    close(socket);
    return watch;
}

static void await_exit(int watch) {
    struct pollfd exit = {.fd = watch, .events = POLLIN};
    while (poll(&exit, 1, -1) < 0 && errno == EINTR)
        continue;
    /* Its id stays in use until its parent collects it, which init does in a moment. */
    for (int tries = 0; tries < 20 && pidfd_send_signal(watch, 0, NULL, 0) == 0; tries++)
        poll(NULL, 0, 2);
}

static int unmount(const struct place *place, bool lazy, struct err *err) {
    if (!place->is_tarn)
        return err_set(err, ERR_IO, "%s is not a Tarn mount", place->path);
    if (*place->inside)
        return err_set(err, ERR_IO, "%s is not a mount point; it is inside %s", place->path,
                       place->mountpoint);
    bool crashed = place_is_crashed(place);
    int watch = crashed || lazy ? -1 : watch_daemon(place->path);
    int rc = mountpoint_detach(place->path, crashed || lazy, err);
    /* The kernel holds the mount for a moment after a close, while it reads ahead. */
    for (int tries = 0; rc < 0 && err->code == ERR_BUSY && tries < 20; tries++) {
        poll(NULL, 0, 50);
        rc = mountpoint_detach(place->path, false, err);
    }
    if (rc < 0 && err->code == ERR_BUSY)
        err_set(err, ERR_BUSY,
                "%s is busy: a process has a file open or its working folder there ('fuser -m' "
                "lists them); stop it, or add --lazy",
                place->path);
    if (rc == 0 && watch >= 0)
        await_exit(watch);
    if (watch >= 0)
        close(watch);
    return rc;
}

static int start_unmount(const struct invocation *invocation, struct err *err) {
    struct place place;
    if (place_find(&place, invocation->arguments.items[0], err) < 0)
        return -1;
    int rc = unmount(&place, invocation->settings.lazy, err);
    if (rc == 0 && invocation->settings.json)
        json_print(stdout, json_pack("{s:o}", "mountpoint", json_text(place.path)));
    place_free(&place);
    return rc;
}

const struct command unmount_command = {
    .name = "unmount",
    .usage = "MOUNTPOINT",
    .summary = "finish uploads, keep the cache, and detach a mount",
    .description = "Detaches a mount, and returns once its daemon has finished its uploads, saved "
                   "its cache and exited. It also clears a mount whose daemon has crashed.",
    .groups = GROUP_ALL | GROUP_ANY_COMMAND | GROUP_REPORT | ONLY_UNMOUNT,
    .least_arguments = 1,
    .most_arguments = 1,
    .start = start_unmount,
};
