/* A file is looked at only once its name says that it is deleted, and then without asking its file
 * system, which may be a server that does not answer. */
#include "remote/open_files.h"

#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* `mounts` is the text of the process's mountinfo, which is read at the first need. */
static bool is_on_tmpfs(int proc_fd, struct buffer *mounts, const struct statx *status) {
    if (!mounts->count)
        file_read(proc_fd, "mountinfo", mounts);
    char device[32];
    snprintf(device, sizeof device, " %u:%u /", status->stx_dev_major, status->stx_dev_minor);
    const char *line = strstr(buffer_text(mounts), device);
    const char *type = line ? strstr(line, " - ") : NULL;
    return type && text_starts(type, " - tmpfs ");
}

static int by_inode(const void *left, const void *right) {
    const struct open_file *a = left, *b = right;
    if (a->inode != b->inode)
        return ORDER(a->inode, b->inode);
    return strcmp(a->name, b->name);
}

static void drop_repeats(struct open_files *files) {
    VEC_SORT(*files, by_inode);
    size_t kept = 0;
    VEC_EACH (file, *files)
        if (!kept || by_inode(file, &files->items[kept - 1]))
            files->items[kept++] = *file;
    files->count = kept;
}

bool open_files_read(int proc_fd, struct arena *home, struct open_files *files) {
    int fd = openat(proc_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    DIR *folder = fdopendir(fd);
    if (!folder) { /* the process has just ended */
        close(fd);
        return false;
    }
    struct buffer mounts = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char name[PATH_MAX];
        ssize_t length = readlinkat(fd, entry->d_name, name, sizeof name - 1);
        if (length <= 0)
            continue;
        name[length] = 0;
        struct statx status;
        if (!text_ends(name, " (deleted)") ||
            statx(fd, entry->d_name, AT_STATX_DONT_SYNC, STATX_INO | STATX_BLOCKS, &status))
            continue;
        if (text_starts(name, "/memfd:") || is_on_tmpfs(proc_fd, &mounts, &status))
            VEC_PUSH(*files, (struct open_file){
                                 .name = arena_strdup(home, name),
                                 .device = makedev(status.stx_dev_major, status.stx_dev_minor),
                                 .inode = status.stx_ino,
                                 .bytes = (int64_t)status.stx_blocks * S_BLKSIZE});
    }
    closedir(folder);
    VEC_FREE(mounts);
    drop_repeats(files);
    return true;
}

struct open_file *open_files_find(const struct open_files *files, uint64_t inode,
                                  const char *name) {
    if (!files->count)
        return NULL;
    struct open_file key = {.name = name, .inode = inode};
    return bsearch(&key, files->items, files->count, sizeof key, by_inode);
}
