#include "remote/waits.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef SYS_epoll_wait /* newer processors have only the other form */
#define SYS_epoll_wait (-2)
#endif

static enum wait_fate restarts_unless(bool has_timeout) {
    return has_timeout ? WAIT_FAILS : WAIT_RESTARTS;
}

static bool is_socket(int tid, uint64_t fd) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, (int)fd);
    struct stat status;
    return stat(path, &status) || S_ISSOCK(status.st_mode);
}

enum wait_fate wait_fate_of(int tid, long number, const uint64_t arguments[6]) {
    enum { URING_HAS_EXTENDED_ARGUMENT = 1 << 3, URING_TIME_IS_ABSOLUTE = 1 << 5 };
    switch (number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return restarts_unless((int)arguments[3] > 0);
    case SYS_rt_sigtimedwait:
        return restarts_unless(arguments[2]);
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return restarts_unless(arguments[3]);
    case SYS_semop:
        return WAIT_RESTARTS;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return restarts_unless(arguments[4]);
    case SYS_io_uring_enter:
        return restarts_unless(arguments[3] & URING_HAS_EXTENDED_ARGUMENT &&
                               !(arguments[3] & URING_TIME_IS_ABSOLUTE));
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev: /* a call on a socket fails by itself just if that has a timeout */
        return is_socket(tid, arguments[0]) ? WAIT_AS_USUAL : WAIT_RESTARTS;
    default:
        return WAIT_AS_USUAL;
    }
}
