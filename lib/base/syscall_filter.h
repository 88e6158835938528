/* syscall_filter.h: a seccomp filter for a process that parses what it does not trust. */
#pragma once
#include <stdbool.h>

/* From now on the calling thread, and those that it starts, can open files only to read them, if it
 * `may_open` at all, and can make no socket, process or signal. A kernel that has no seccomp leaves
 * it as it was. */
void syscall_filter_install(bool may_open);
