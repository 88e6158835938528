#include "preload/process/relatives.h"

#include "preload/shim.h"

#include <fcntl.h>
#include <string.h>

struct proc_text relatives_read(pid_t pid, const char *file) {
    struct proc_text self = {0}, found = {0};
    char path[64];
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", self.text, sizeof self.text - 1);
    shim_put_number(path, getpid());
    if (strcmp(self.text, path) != 0) /* it numbers another namespace's processes */
        return found;
    stpcpy(shim_put_number(stpcpy(path, "/proc/"), pid), file);
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, found.text, sizeof found.text - 1);
        syscall(SYS_close, fd);
    }
    return found;
}

struct proc_text relatives_read_thread(pid_t tid, const char *file) {
    char path[32];
    stpcpy(shim_put_number(stpcpy(path, "/task/"), tid), file);
    return relatives_read(getpid(), path);
}

/* From glibc 2.38, strtol has a name that older libcs cannot bind. */
pid_t relatives_take_pid(const char **at) {
    pid_t pid = 0;
    for (*at += strcspn(*at, "0123456789"); **at >= '0' && **at <= '9'; ++*at)
        pid = pid * 10 + (**at - '0');
    return pid;
}

/* A parent that is outside the namespace shows as 0. */
bool relatives_is_visitor(void) {
    pid_t pid = getpid();
    while (pid > 1) {
        struct proc_text stat = relatives_read(pid, "/stat");
        const char *after_name = strrchr(stat.text, ')');
        if (!after_name)
            return false;
        pid = relatives_take_pid(&after_name);
    }
    return !pid;
}
