#include "collector/process/runtime_files.h"

#include "base/files.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <unistd.h>

static char working_folder[PATH_MAX]; /* of the process, at its start */

static bool is_own(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() && status->st_nlink == 1;
}

void runtime_files_prepare(const struct process *process) {
    if (!process->program.settings.owns_runtime_files || *process->remote.root)
        return;
    if (readlinkat(process->remote.proc_fd, "cwd", working_folder, sizeof working_folder - 1) < 0)
        *working_folder = 0;
    int fd = open(perf_map_path(process->inner_pid).text,
                  O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, FILE_PRIVATE);
    struct stat status;
    if (fd >= 0 && !fstat(fd, &status) && is_own(&status))
        fchmod(fd, FILE_PRIVATE);
    if (fd >= 0)
        close(fd);
}

static void remove_if_own(const char *path) {
    struct stat status;
    if (!lstat(path, &status) && is_own(&status))
        unlink(path);
}

void runtime_files_remove(const struct process *process) {
    if (!process->program.settings.owns_runtime_files || *process->remote.root ||
        process->ending == ENDING_EXEC || process->ending == ENDING_DETACH)
        return;
    char name[64];
    remove_if_own(perf_map_path(process->inner_pid).text);
    snprintf(name, sizeof name, "/tmp/perfinfo-%d.map", process->inner_pid); /* .NET's */
    remove_if_own(name);
    snprintf(name, sizeof name, "isolate-0x*-%d-v8.log", process->inner_pid);
    glob_t found = {0};
    if (*working_folder && !chdir(working_folder) && !glob(name, 0, NULL, &found))
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove_if_own(found.gl_pathv[i]);
    globfree(&found);
}
