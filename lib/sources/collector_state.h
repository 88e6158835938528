/* collector_state.h: whether a process's directory is still being written. It is apart from the
 * sources, so that a collector need not load their libraries. */
#pragma once

enum collector_state { COLLECTOR_UNKNOWN, COLLECTOR_AT_WORK, COLLECTOR_GONE };
/* Of a process's directory, which is found as by openat. */
enum collector_state collector_state_of(int dir_fd, const char *directory);
