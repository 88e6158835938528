/* mounts.h: paths across mount namespaces. */
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Replaces an absolute path of that process's by one that leads us to the same file: through our
 * own mounts if they have it, as they do a container's volume, and else through /proc/PID/root. It
 * stays as it is if the file cannot be seen. */
void mounts_translate(int pid, char path[PATH_MAX]);
/* Finds our own path to `file`, which is at the absolute `path` for them. `theirs` and `ours` are
 * the texts of two mountinfo files, and are cut up. */
bool mounts_find(char *theirs, char *ours, const char *path, const struct stat *file,
                 char found[PATH_MAX]);
