#include "remote/remote.h"
#include "base/files.h"
#include "base/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct remote remote_adopt(int pid, int proc_fd, int maps_fd) {
    struct remote remote = {.pid = pid,
                            .proc_fd = proc_fd,
                            .maps_fd = maps_fd,
                            .pagemap_fd = openat(proc_fd, "pagemap", O_RDONLY | O_CLOEXEC),
                            .mem_fd = -1};
    if (proc_has_other_files(proc_fd)) {
        remote.root_fd = openat(proc_fd, "root", O_PATH | O_CLOEXEC);
        snprintf(remote.root, sizeof remote.root, "/proc/self/fd/%d", remote.root_fd);
    }
    return remote;
}

/* After main calls pthread_exit, only the other threads show the memory. */
static int find_live_thread(int pid) {
    if (proc_state(pid) != 'Z')
        return pid;
    struct tid_list tids = proc_threads(pid);
    int alive = pid;
    for (size_t i = 0; i < tids.count && alive == pid; i++)
        alive = tids.items[i];
    VEC_FREE(tids);
    return alive;
}

struct remote remote_open(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", find_live_thread(pid));
    int proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct remote remote =
        remote_adopt(pid, proc_fd, openat(proc_fd, "maps", O_RDONLY | O_CLOEXEC));
    remote_hold_memory(&remote);
    return remote;
}

/* The mem file of a thread that has ended may still open, and then reads as empty. */
static int open_memory_at(int dir_fd, const char *path) {
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || pread(fd, &(char){0}, 1, 0))
        return fd;
    close(fd);
    return -1;
}

int remote_open_memory(const struct remote *remote) {
    if (remote->mem_fd >= 0)
        return fcntl(remote->mem_fd, F_DUPFD_CLOEXEC, 0);
    int fd = open_memory_at(remote->proc_fd, "mem");
    if (fd >= 0 || remote->proc_fd < 0)
        return fd;
    struct tid_list tids = proc_threads(remote->pid);
    for (size_t i = 0; fd < 0 && i < tids.count; i++) {
        char path[32];
        snprintf(path, sizeof path, "task/%d/mem", tids.items[i]);
        fd = open_memory_at(remote->proc_fd, path);
    }
    VEC_FREE(tids);
    return fd;
}

void remote_hold_memory(struct remote *remote) {
    if (remote->mem_fd < 0)
        remote->mem_fd = remote_open_memory(remote);
}

void remote_close(struct remote *remote) {
    const int fds[] = {remote->proc_fd, remote->maps_fd, remote->pagemap_fd, remote->mem_fd,
                       *remote->root ? remote->root_fd : -1};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

bool remote_has_memory(const struct remote *remote) {
    char byte; /* a held maps file reads empty once that address space is gone */
    return pread(remote->maps_fd, &byte, 1, 0) == 1;
}

static bool read_sizes_at(int dir_fd, const char *path, int64_t *rss_bytes,
                          int64_t *virtual_bytes) {
    struct buffer text = {0};
    file_read(dir_fd, path, &text);
    char *at = buffer_text(&text);
    *virtual_bytes = strtoll(at, &at, 10) * getpagesize();
    *rss_bytes = strtoll(at, &at, 10) * getpagesize();
    VEC_FREE(text);
    return *virtual_bytes;
}

bool remote_read_sizes(const struct remote *remote, int64_t *rss_bytes, int64_t *virtual_bytes) {
    if (remote->dump) {
        *rss_bytes = remote->dump->data_bytes;
        *virtual_bytes = remote->dump->virtual_bytes;
        return true;
    }
    if (read_sizes_at(remote->proc_fd, "statm", rss_bytes, virtual_bytes))
        return true;
    /* After main calls pthread_exit, only the other threads show the memory. */
    int fd = openat(remote->proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    DIR *tasks = fdopendir(fd);
    if (!tasks)
        return false;
    bool found = false;
    while (!found) {
        const struct dirent *task = readdir(tasks);
        if (!task)
            break;
        char path[NAME_MAX + 8];
        snprintf(path, sizeof path, "%s/statm", task->d_name);
        found = read_sizes_at(fd, path, rss_bytes, virtual_bytes);
    }
    closedir(tasks);
    return found;
}

bool remote_read_pagemap(const struct remote *remote, uint64_t address, uint64_t *entries,
                         size_t count) {
    size_t page = (size_t)getpagesize();
    if (remote->dump) {
        for (size_t i = 0; i < count; i++)
            entries[i] = dump_page_has_data(remote->dump, address + i * page) ? PAGE_PRESENT : 0;
        return true;
    }
    size_t bytes = count * sizeof *entries;
    off_t offset = (off_t)(address / page * sizeof *entries);
    return pread(remote->pagemap_fd, entries, bytes, offset) == (ssize_t)bytes;
}

uint64_t remote_end_of_data(const struct remote *remote, uint64_t start, uint64_t end) {
    if (!remote->dump)
        return end;
    uint64_t stored = dump_end_of_stored(remote->dump, start);
    return MIN(stored, end);
}

bool remote_read_thread_name(const struct remote *remote, uint32_t tid, char *name, size_t size) {
    char path[32];
    snprintf(path, sizeof path, "task/%u/comm", tid);
    struct buffer text = {0};
    bool found = file_read(remote->proc_fd, path, &text) && text.count;
    if (found)
        snprintf(name, size, "%.*s", (int)text.count - 1, text.items);
    VEC_FREE(text);
    return found;
}

int remote_read_core(const struct remote *remote, uint32_t tid) {
    enum { FIELDS_AFTER_NAME = 37 };
    char path[32];
    snprintf(path, sizeof path, "task/%u/stat", tid);
    struct buffer text = {0};
    const char *field = NULL;
    if (file_read(remote->proc_fd, path, &text))
        field = strrchr(buffer_text(&text), ')');
    for (int i = 0; field && i < FIELDS_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    int core = field ? (int)strtol(field, NULL, 10) : -1;
    VEC_FREE(text);
    return core;
}
