#include "fs/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* See proc(5), and the kernel's include/linux/sched.h for the flags. */
enum { FLAGS_FIELD = 9, EXIT_CODE_FIELD = 52, FIELD_AFTER_NAME = 3 };
enum { PF_EXITING = 0x4, PF_SIGNALED = 0x400, EXIT_SIGNAL_MASK = 0x7f };

struct proc_file {
    char text[8192];
};

static bool read_proc(pid_t thread, const char *name, struct proc_file *out) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)thread, name);
    int fd = thread > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    ssize_t length = read(fd, out->text, sizeof out->text - 1);
    close(fd);
    out->text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static uint64_t status_value(const struct proc_file *status, const char *label, int base) {
    const char *line = strstr(status->text, label);
    return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

/* From "status", since "stat" waits for a process that is in the middle of an exec, which may
 * itself be waiting for this mount. */
static pid_t related_process(pid_t thread, const char *label) {
    struct proc_file status;
    return read_proc(thread, "status", &status) ? (pid_t)status_value(&status, label, 10) : 0;
}

pid_t process_of(pid_t thread) {
    return related_process(thread, "\nTgid:");
}

pid_t process_parent(pid_t thread) {
    return related_process(thread, "\nPPid:");
}

/* True if it cannot be seen. A line of "maps" has the inode number as its fifth word. */
static bool maps_inode(pid_t process, uint64_t inode) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", (int)process);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return errno != ENOENT && errno != ESRCH;
    bool found = false;
    for (char word[32]; !found && fscanf(maps, "%*s %*s %*s %*s %31s%*[^\n]", word) == 1;)
        found = strtoull(word, NULL, 10) == inode;
    fclose(maps);
    return found;
}

enum children process_children(pid_t process, uint64_t inode) {
    DIR *all = opendir("/proc");
    if (!all)
        return CHILD_MAPS_FILE;
    enum children found = NO_CHILD;
    for (const struct dirent *entry; found != CHILD_MAPS_FILE && (entry = readdir(all));) {
        pid_t other = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process_parent(other) == process)
            found = maps_inode(other, inode) ? CHILD_MAPS_FILE : NO_CHILD_MAPS_FILE;
    }
    closedir(all);
    return found;
}

static uint64_t bit_of(int signal) {
    return UINT64_C(1) << (signal - 1);
}

bool thread_has_fatal_signal(pid_t thread) {
    struct proc_file status;
    if (!read_proc(thread, "status", &status))
        return true;
    uint64_t pending = status_value(&status, "\nSigPnd:", 16);
    pending |= status_value(&status, "\nShdPnd:", 16);
    uint64_t harmless = bit_of(SIGCHLD) | bit_of(SIGCONT) | bit_of(SIGURG) | bit_of(SIGWINCH) |
                        bit_of(SIGSTOP) | bit_of(SIGTSTP) | bit_of(SIGTTIN) | bit_of(SIGTTOU);
    harmless |= status_value(&status, "\nSigBlk:", 16);
    harmless |= status_value(&status, "\nSigIgn:", 16);
    harmless |= status_value(&status, "\nSigCgt:", 16);
    return (pending & ~harmless) != 0;
}

static uint64_t stat_field(const struct proc_file *stat, int number) {
    const char *space = strrchr(stat->text, ')'); /* the name may hold anything */
    for (int field = FIELD_AFTER_NAME; space && field <= number; field++)
        space = strchr(space + 1, ' ');
    return space ? strtoull(space + 1, NULL, 10) : 0;
}

/* The exit code reads as 0 to someone who may not trace the process. */
static bool may_trace(pid_t thread) {
    char path[64];
    char target[64];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", (int)thread);
    return readlink(path, target, sizeof target) >= 0 || errno != EACCES;
}

/* A signal is pending until the thread takes it, and from then on the flags tell. */
bool thread_is_ending(pid_t thread) {
    struct proc_file stat;
    return thread_has_fatal_signal(thread) || !read_proc(thread, "stat", &stat) ||
           (stat_field(&stat, FLAGS_FIELD) & (PF_SIGNALED | PF_EXITING));
}

static bool died_of_signal(pid_t thread) {
    struct proc_file stat;
    if (!read_proc(thread, "stat", &stat))
        return false;
    uint64_t flags = stat_field(&stat, FLAGS_FIELD);
    if (!(flags & PF_EXITING))
        return false;
    /* The flag alone is no proof: exit() ends a process's other threads with a signal too. */
    return (stat_field(&stat, EXIT_CODE_FIELD) & EXIT_SIGNAL_MASK) != 0 ||
           ((flags & PF_SIGNALED) && !may_trace(thread));
}

/* A thread that exits gives up its memory before its files. Of any other, "stat" must not be read
 * here: an exec closes files too. */
struct closer process_closer(pid_t thread) {
    struct proc_file status;
    if (!read_proc(thread, "status", &status))
        return (struct closer){0};
    return (struct closer){(pid_t)status_value(&status, "\nTgid:", 10),
                           !strstr(status.text, "\nVmSize:") && died_of_signal(thread)};
}

/* The first thread is a zombie while the others exit, and alone once they have. */
bool process_is_exiting_by_signal(pid_t process) {
    struct proc_file file;
    if (!read_proc(process, "status", &file) || strstr(file.text, "\nVmSize:") ||
        (strstr(file.text, "\nState:\tZ") && status_value(&file, "\nThreads:", 10) <= 1))
        return false;
    return read_proc(process, "stat", &file) &&
           (stat_field(&file, EXIT_CODE_FIELD) & EXIT_SIGNAL_MASK) != 0;
}
