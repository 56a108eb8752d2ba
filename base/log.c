#include "base/log.h"
#include "base/lock.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROTATE_BYTES (64 * MIB)

static _Atomic enum log_level threshold = LOG_LEVEL_WARN;

static struct {
    struct lock lock;
    char *path; /* NULL: no file */
    struct clock *clock;
    bool to_stderr;
} sink = {.lock = LOCK_INITIALIZER(LOCK_LOG), .to_stderr = true};

void log_set_level(enum log_level level) {
    threshold = level;
}

static int open_log(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

int log_to_file(const char *path, bool also_stderr, struct clock *clock, struct err *err) {
    int fd = open_log(path);
    if (fd < 0)
        return err_sys(err, errno, "cannot open the log %s", path);
    close(fd);
    lock_take(&sink.lock);
    text_assign(&sink.path, path);
    sink.clock = clock;
    sink.to_stderr = also_stderr;
    lock_release(&sink.lock);
    return 0;
}

/* Opens the file anew for each line: several mounts share it, and any of them may rotate it. */
static void append_to_file(const char *level, const char *message) {
    int fd = open_log(sink.path);
    if (fd < 0)
        return;
    char *line = xasprintf("%s [%d] %s: %s\n", format_time(sink.clock->now_ms(sink.clock)).text,
                           (int)getpid(), level, message);
    struct stat st;
    if (write_fully(fd, line, strlen(line)) == 0 && fstat(fd, &st) == 0 &&
        (uint64_t)st.st_size > ROTATE_BYTES) {
        char *older = xasprintf("%s.1", sink.path);
        rename(sink.path, older);
        free(older);
    }
    free(line);
    close(fd);
}

void log_write(enum log_level level, const char *fmt, ...) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < threshold && level < LOG_LEVEL_INFO)
        return;
    int saved_errno = errno;
    char text[4096];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    char *message = text_printable(text);

    lock_take(&sink.lock);
    if (sink.path)
        append_to_file(names[level], message);
    if (sink.to_stderr && level >= threshold)
        fprintf(stderr, "tarn: %s: %s\n", names[level], message);
    lock_release(&sink.lock);
    free(message);
    errno = saved_errno;
}
