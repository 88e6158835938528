#include "remote/kernel_view.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { KB = 1024 };

struct page_counts {
    int64_t resident, proportional, shared, private, huge, hugetlb, swapped;
};

/* Reads the lines that follow a mapping's in an smaps file. */
static struct page_counts read_counts(struct maps *smaps) {
    struct page_counts counts = {0};
    const struct {
        const char *key;
        int64_t *sum;
    } keys[] = {{"Rss:", &counts.resident},
                {"Pss:", &counts.proportional},
                {"Shared_Clean:", &counts.shared},
                {"Shared_Dirty:", &counts.shared},
                {"Private_Clean:", &counts.private},
                {"Private_Dirty:", &counts.private},
                {"AnonHugePages:", &counts.huge},
                {"ShmemPmdMapped:", &counts.huge},
                {"FilePmdMapped:", &counts.huge},
                {"Shared_Hugetlb:", &counts.hugetlb},
                {"Private_Hugetlb:", &counts.hugetlb},
                {"Swap:", &counts.swapped}};
    for (const char *line; (line = maps_next_line(smaps)) && !text_starts(line, "VmFlags:");)
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            if (text_starts(line, keys[i].key))
                *keys[i].sum += strtoll(line + strlen(keys[i].key), NULL, 10) * KB;
    return counts;
}

static void add_counts(struct kernel_view *view, struct viewed_mapping *mapping, uint64_t inode,
                       struct page_counts counts) {
    mapping->is_hugetlb = counts.hugetlb;
    mapping->shared_bytes = counts.shared;
    view->private_bytes += counts.private;
    view->proportional_bytes += counts.proportional;
    view->huge_page_bytes += counts.huge + counts.hugetlb;
    view->swap_bytes += counts.swapped;
    struct open_file *file = open_files_find(&view->open_files, inode, mapping->name);
    if (file)
        file->bytes = MAX(file->bytes - counts.resident - counts.hugetlb, 0);
}

static void read_mappings(struct kernel_view *view, int fd, bool is_smaps) {
    struct maps maps = maps_open(fd);
    uint64_t end = 0;
    for (struct mapping line; maps_next(&maps, &line);) {
        struct viewed_mapping mapping = {.start = line.start,
                                         .end = line.end,
                                         .name = arena_printf(&view->arena, "%s%s", line.path,
                                                              line.is_deleted ? " (deleted)" : ""),
                                         .is_writable = line.is_writable,
                                         .is_executable = line.is_executable,
                                         .is_shared = line.is_shared};
        struct page_counts counts = {0};
        if (is_smaps)
            counts = read_counts(&maps);
        if (line.start < end) /* a change in mid-read has repeated it */
            continue;
        end = line.end;
        add_counts(view, &mapping, line.inode, counts);
        VEC_PUSH(view->mappings, mapping);
    }
    maps_close(&maps);
    view->has_page_counts = is_smaps && view->mappings.count;
}

static int64_t status_number(struct buffer *status, const char *key, int64_t unit) {
    const char *at = strstr(buffer_text(status), key);
    if (!at)
        return -1;
    return strtoll(at + strlen(key), NULL, 10) * unit;
}

/* Go's linker puts a note with its build's id just after the program's headers. */
static bool is_built_by_go(int proc_fd) {
    static const char type_and_name[] = {4, 0, 0, 0, 'G', 'o', 0, 0};
    char start[4096];
    int fd = openat(proc_fd, "exe", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, start, sizeof start);
    close(fd);
    return size > 0 && memmem(start, (size_t)size, type_and_name, sizeof type_and_name);
}

/* Never a link, which the process could point at a file system that hangs. */
static int64_t read_dev_shm(int proc_fd) {
    int dev_fd = openat(proc_fd, "root/dev", O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC);
    int fd = openat(dev_fd, "shm", O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC);
    struct statfs use;
    int64_t bytes = -1;
    if (fd >= 0 && !fstatfs(fd, &use) && use.f_type == TMPFS_MAGIC)
        bytes = (int64_t)(use.f_blocks - use.f_bfree) * use.f_bsize;
    close(fd);
    close(dev_fd);
    return bytes;
}

struct kernel_view kernel_view_read(const struct remote *remote, const struct layout *layout) {
    struct kernel_view view = {0};
    view.has_open_files = open_files_read(remote->proc_fd, &view.arena, &view.open_files);
    int fd = openat(remote->proc_fd, "smaps", O_RDONLY | O_CLOEXEC);
    read_mappings(&view, fd, true);
    close(fd);
    if (!view.mappings.count)
        read_mappings(&view, remote->maps_fd, false);
    struct buffer status = {0};
    file_read(remote->proc_fd, "status", &status);
    view.shmem_bytes = status_number(&status, "\nRssShmem:", KB);
    view.dev_shm_bytes = read_dev_shm(remote->proc_fd);
    view.threads = status_number(&status, "\nThreads:", 1);
    VEC_FREE(status);
    fd = remote_open_memory(remote);
    view.has_thread_stacks = fd >= 0 || remote->dump;
    close(fd);
    view.thread_stacks = thread_stacks_find(remote, layout);
    view.room = headroom_before_kill(remote->proc_fd);
    view.is_of_go = is_built_by_go(remote->proc_fd);
    return view;
}

void kernel_view_release(struct kernel_view *view) {
    VEC_FREE(view->mappings);
    VEC_FREE(view->open_files);
    VEC_FREE(view->thread_stacks);
    arena_release(&view->arena);
    *view = (struct kernel_view){0};
}
