#include "sources/collector_state.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* The collector holds a lock on its log for as long as it lives. */
enum collector_state collector_state_of(int dir_fd, const char *directory) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/log", directory);
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    if (fd < 0)
        return COLLECTOR_UNKNOWN;
    bool is_gone = !flock(fd, LOCK_SH | LOCK_NB);
    close(fd);
    return is_gone ? COLLECTOR_GONE : COLLECTOR_AT_WORK;
}
