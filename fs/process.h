/* fs/process.h: what /proc says about the thread behind a request. The kernel gives 0 for a thread
 * outside the daemon's pid namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The process that a thread belongs to, or 0 if that cannot be seen. */
pid_t process_of(pid_t thread);
/* That process's parent, or 0. */
pid_t process_parent(pid_t thread);

enum children { NO_CHILD, NO_CHILD_MAPS_FILE, CHILD_MAPS_FILE };

/* Reads all of /proc. A child that cannot be seen is taken to map the file with that inode. */
enum children process_children(pid_t process, uint64_t inode);

/* For a request that was interrupted: whether the signal will end the process. Any other signal
 * must not fail the call, because programs do not expect EINTR from a file. True if it cannot be
 * seen. */
bool thread_has_fatal_signal(pid_t thread);

/* Whether the thread is killed, on its way out or gone. */
bool thread_is_ending(pid_t thread);

/* Who is behind a flush. */
struct closer {
    pid_t process; /* as process_of() gives it */
    bool died;     /* the kernel is closing its files, because a signal has ended it */
};

struct closer process_closer(pid_t thread);

/* Whether a signal has ended it for certain, and it is still giving up its memory and files. */
bool process_is_exiting_by_signal(pid_t process);
