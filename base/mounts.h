/* mounts.h: paths across mount namespaces. */
#pragma once
#include <limits.h>

/* Replaces an absolute path of that process's by one that leads us to the same file: through our
 * own mounts if they have it, as they do a container's volume, and else through /proc/PID/root. It
 * stays as it is if the file cannot be seen. */
void mounts_translate(int pid, char path[PATH_MAX]);
