#include "protocol/control.h"

#include "base/files.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

static unsigned long pid_namespace(void) {
    struct stat status;
    if (stat("/proc/self/ns/pid", &status))
        return 0;
    return status.st_ino;
}

static bool listen_or_connect(int fd, const struct sockaddr *address, socklen_t size,
                              bool listening) {
    if (!listening)
        return !connect(fd, address, size);
    if (bind(fd, address, size))
        return false;
    return !listen(fd, SOMAXCONN);
}

static int open_socket(int pid, int collector_pid, bool listening) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "mtrace/%lu/%d/%d",
                          pid_namespace(), pid, collector_pid);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    /* Not blocking, or a stopped collector with a full queue would hang whoever calls it. */
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (listen_or_connect(fd, (struct sockaddr *)&address, size, listening))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int control_listen(int pid, int collector_pid) {
    return open_socket(pid, collector_pid, true);
}

int control_connect(int pid, int collector_pid) {
    return open_socket(pid, collector_pid, false);
}

bool control_is_pipe(int fd) {
    struct stat status;
    return !fstat(fd, &status) && S_ISFIFO(status.st_mode);
}

void control_send_reply(int fd, const struct control_reply *reply, struct control_passed passed) {
    if (control_is_pipe(fd)) {
        (void)!writev(
            fd, (struct iovec[]){{&passed, sizeof passed}, {(void *)reply, sizeof *reply}}, 2);
        return;
    }
    file_send(fd, reply, sizeof *reply, passed.in);
}

long control_receive_reply(int fd, struct control_reply *reply, struct control_passed *passed) {
    *passed = CONTROL_NOTHING_PASSED;
    if (control_is_pipe(fd)) {
        long got = readv(fd, (struct iovec[]){{passed, sizeof *passed}, {reply, sizeof *reply}}, 2);
        if (got <= 0)
            return got;
        return got - (long)sizeof *passed;
    }
    return file_receive(fd, reply, sizeof *reply, MSG_DONTWAIT, &passed->in);
}

bool control_parse_name(const char *line, int *pid, int *collector_pid) {
    const char *name = strstr(line, " @mtrace/");
    char *at;
    if (!name || strtoul(name + strlen(" @mtrace/"), &at, 10) != pid_namespace() || *at != '/')
        return false;
    *pid = (int)strtol(at + 1, &at, 10);
    *collector_pid = 0;
    if (*at == '/')
        *collector_pid = (int)strtol(at + 1, &at, 10);
    return *pid > 0 && *collector_pid > 0;
}
