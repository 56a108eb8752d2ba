/* credential_process: a command that prints keys as JSON. */
#include "backend/aws/providers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_S = 60, POLL_MS = 20, LARGEST_OUTPUT = 1 << 20 };

/* Returns 0 or an errno. Its standard error is dropped, because it may hold secrets. */
static int spawn(const char *command, int output, pid_t *pid) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    /* A path with spaces that was quoted as a whole has lost its quotes by now. */
    bool one_path = strchr(command, '/') && access(command, X_OK) == 0;
    const char *argv[] = {"sh", "-c", one_path ? "exec \"$0\"" : command, command, NULL};
    int errnum = posix_spawn(pid, "/bin/sh", &files, &attributes, (char **)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return errnum;
}

/* Reads what is there now. False at the end of the output. */
static bool read_available(int fd, struct buf *output) {
    char bytes[4096];
    ssize_t got = 0;
    while (output->length <= LARGEST_OUTPUT && (got = read(fd, bytes, sizeof bytes)) > 0)
        buf_add(output, bytes, (size_t)got);
    return got != 0;
}

/* Waits for the process and not for its output to end, which a child of it may keep open. */
static int collect(const struct aws_context *context, pid_t pid, int fd, struct buf *output,
                   struct err *err) {
    struct clock *clock = context->clock;
    int64_t due = clock->steady_us(clock) + PATIENCE_S * SECOND_MS * 1000;
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (*context->stopping || clock->steady_us(clock) > due ||
            output->length > LARGEST_OUTPUT) {
            kill(pid, SIGKILL);
            waitpid(pid, &status, 0);
            return err_set(err, ERR_DENIED, "it printed too much, or did not end within %d seconds",
                           PATIENCE_S);
        }
        if (poll(&watched, 1, POLL_MS) > 0 && !read_available(fd, output))
            watched.fd = -1;
    }
    read_available(fd, output);
    if (status != 0)
        return err_set(err, ERR_DENIED, "it failed with status %d; run it by hand to see why",
                       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}

int aws_process_keys(const struct aws_context *context, const char *command, struct aws_keys *keys,
                     struct err *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, errno, "credential_process");
    (void)fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t pid;
    int errnum = spawn(command, ends[1], &pid);
    close(ends[1]);
    struct buf output = {0};
    int rc = errnum ? err_sys(err, errnum, "cannot start /bin/sh")
                    : collect(context, pid, ends[0], &output, err);
    close(ends[0]);
    if (rc == 0)
        rc = aws_keys_from_json(&output, true, keys, err);
    buf_free(&output);
    return rc < 0 ? err_prefix(err, "credential_process") : 0;
}
