/* syscall_filter.h: a seccomp filter for a process that parses what it does not trust. */
#pragma once

/* From now on the calling thread, and those that it starts, can open files only to read them, and
 * can make no socket, process or signal. A kernel that has no seccomp leaves it as it was. */
void syscall_filter_install(void);
