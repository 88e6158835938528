#include "cli/args/source_options.h"

#include "base/files.h"
#include "base/proc.h"

#include <fcntl.h>
#include <unistd.h>

bool source_files_from_arguments(struct source_files *files, const struct arguments *arguments,
                                 struct error *err) {
    const struct text_list *folders = &arguments->options[OPTION_SOURCE_DIR];
    VEC_EACH (folder, *folders)
        if (!file_is_folder(*folder))
            return error_set(err, "--source-dir: %s is not a folder", *folder);
    files->folders = folders->items;
    files->folder_count = folders->count;
    return true;
}

void source_files_follow_process(struct source_files *files, int pid) {
    int proc_fd = proc_open(pid, ".", O_PATH);
    if (proc_fd < 0)
        return;
    files->owner = (uid_t)proc_status_number(pid, "Uid", 10);
    files->is_foreign = files->owner != geteuid();
    if (files->is_foreign || proc_has_other_files(proc_fd))
        files->pid = pid;
    close(proc_fd);
}

void source_files_follow_owner(struct source_files *files, const char *path) {
    struct stat status;
    if (stat(path, &status) || status.st_uid == geteuid())
        return;
    files->owner = status.st_uid;
    files->is_foreign = true;
}
