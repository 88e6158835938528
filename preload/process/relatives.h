/* relatives.h: what /proc says of this process's parents and children. Nothing here allocates. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

struct proc_text {
    char text[256];
};

/* The start of /proc/PID`file`; empty if it cannot be read. */
struct proc_text relatives_read(pid_t pid, const char *file);
/* The start of /proc/self/task/TID`file`; empty if it cannot be read. */
struct proc_text relatives_read_thread(pid_t tid, const char *file);
/* The next number in the text, or 0. */
pid_t relatives_take_pid(const char **at);
/* Whether it descends from a process that entered its pid namespace from outside, as by
 * `docker exec`, and not from that namespace's pid 1. */
bool relatives_is_visitor(void);
