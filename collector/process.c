#include "collector/process.h"

#include "base/files.h"
#include "base/index.h"
#include "base/maps.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "collector/output.h"
#include "collector/pauses.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

struct process process = {.proc_fd = -1, .maps_fd = -1, .pagemap_fd = -1, .pid_fd = -1};

/* The list is in our own memory, as the program could scribble over a pthread mutex's links. */
static void have_kernel_mark_our_death(struct process_block *block) {
    static struct robust_list_head head;
    static struct robust_list entry;
    head.list.next = &entry;
    entry.next = &head.list;
    head.futex_offset = (long)((uintptr_t)&block->collector_tid - (uintptr_t)&entry);
    block->collector_tid = (uint32_t)getpid();
    syscall(SYS_set_robust_list, &head, sizeof head);
}

void process_adopt(int pid, int proc_fd, int maps_fd, struct process_block *block, uint32_t unit) {
    process.pid = pid;
    process.proc_fd = proc_fd;
    process.maps_fd = maps_fd;
    process.pagemap_fd = openat(proc_fd, "pagemap", O_RDONLY | O_CLOEXEC);
    process.pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    process.block = block;
    process.block_unit = unit;
    process.run_id =
        (int64_t)(hash_mix(hash_mix((uint64_t)process.started_unix_ms, (uint64_t)now_us()),
                           (uint64_t)pid) >>
                  12);
    have_kernel_mark_our_death(block);
}

static bool has_variable(const char *start) {
    struct buffer text = {0};
    file_read(process.proc_fd, "environ", &text);
    bool found = text.count && memmem(text.items, text.count, start, strlen(start));
    VEC_FREE(text);
    return found;
}

void process_read_identity(void) {
    struct buffer text = {0};
    file_read(process.proc_fd, "cmdline", &text);
    snprintf(process.name, sizeof process.name, "%s", text_basename(buffer_text(&text)));
    for (char *at = process.name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._+-", *at))
            *at = '_';
    if (!*process.name)
        strcpy(process.name, "unnamed");
    for (size_t i = 0; i + 1 < text.count; i++)
        if (!text.items[i])
            text.items[i] = ' ';
    process.command = buffer_text(&text);
    struct maps maps = maps_open(process.maps_fd);
    bool is_python = false;
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        if (mapping.is_shared && (text_starts(mapping.path, "/memfd:mtrace") ||
                                  (text_starts(mapping.path, "/SYSV") && !process.pool_inode)))
            process.pool_inode = mapping.inode;
        const char *file = text_basename(mapping.path);
        is_python |= mapping.is_executable &&
                     (text_starts(file, "python") || text_starts(file, "libpython"));
    }
    maps_close(&maps);
    process.pools_python_objects = is_python && !has_variable("PYTHONMALLOC=malloc");
}

int64_t process_now_ms(void) {
    return now_ms() - process.origin_ms;
}

void process_beat(void) {
    atomic_fetch_add_explicit(&process.block->heartbeat, 1, memory_order_relaxed); /* a tally */
}

void process_note_corruption(const char *what) {
    if (!process.corruption)
        output_log("the shared memory is corrupt (%s): tracing has stopped",
                   process.corruption = what);
    process.block->stop = STOP_BY_COLLECTOR;
}

/* Field `number` of the stat file, as proc(5) counts them; -1 if there is none. */
static int64_t stat_field(const char *stat, int number) {
    const char *at = strrchr(stat, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : -1;
}

/* Linux 6.15 keeps the status of a reaped process for holders of its pidfd. */
static int status_from_pid_fd(void) {
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = 1 << 3};
    return ioctl(process.pid_fd, _IOWR(0xFF, 11, info), &info) || !(info.mask & 1 << 3)
               ? -1
               : info.status;
}

static void find_ending(void) {
    enum { FLAGS = 9, MAY_SEE = 35, EXIT_CODE = 52, FLAG_EXITING = 4, TEARDOWN_MS = 2000 };
    struct buffer stat = {0};
    bool is_exiting = !file_read(process.proc_fd, "stat", &stat) ||
                      stat_field(buffer_text(&stat), FLAGS) & FLAG_EXITING;
    int status = -1;
    if (is_exiting && !process.block->in_exec && process.pid_fd >= 0) {
        poll(&(struct pollfd){.fd = process.pid_fd, .events = POLLIN}, 1, TEARDOWN_MS);
        stat.count = 0;
        if (file_read(process.proc_fd, "stat", &stat) &&
            (stat_field(buffer_text(&stat), MAY_SEE) > 0 || stat_field(stat.items, EXIT_CODE) > 0))
            status = (int)stat_field(stat.items, EXIT_CODE);
        else
            status = status_from_pid_fd();
    }
    VEC_FREE(stat);
    if (status >= 0) {
        process.ending = WIFSIGNALED(status) ? ENDING_SIGNAL : ENDING_EXIT;
        process.ending_code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    } else if (!is_exiting || process.block->in_exec) {
        process.ending = ENDING_EXEC;
    } else if (process.ending != ENDING_EXIT) {
        process.ending = ENDING_UNKNOWN;
    }
}

bool process_has_ended(void) {
    if (process.ending == ENDING_DETACH && process.block->stop)
        return true;
    /* A held maps file reads empty after death and after exec; a pidfd shows only death. */
    char byte;
    bool is_dead = poll(&(struct pollfd){.fd = process.pid_fd, .events = POLLIN}, 1, 0) > 0;
    if (!is_dead &&
        (process.maps_fd >= 0 ? pread(process.maps_fd, &byte, 1, 0) == 1 : process.pid_fd >= 0))
        return false;
    find_ending();
    return true;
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

bool process_read_sizes(int64_t *rss_bytes, int64_t *virtual_bytes) {
    if (read_sizes_at(process.proc_fd, "statm", rss_bytes, virtual_bytes))
        return true;
    /* After main calls pthread_exit, only the other threads show the memory. */
    int fd = openat(process.proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    bool found = false;
    for (struct dirent *task; tasks && !found && (task = readdir(tasks));) {
        char path[NAME_MAX + 8];
        snprintf(path, sizeof path, "%s/statm", task->d_name);
        found = read_sizes_at(fd, path, rss_bytes, virtual_bytes);
    }
    if (tasks)
        closedir(tasks);
    return found;
}

bool process_read_pagemap(uint64_t address, uint64_t *entries, size_t count) {
    size_t bytes = count * sizeof *entries;
    return pread(process.pagemap_fd, entries, bytes,
                 (off_t)(address / (uint64_t)getpagesize() * sizeof *entries)) == (ssize_t)bytes;
}

const char *process_blind_spot(void) {
    if (process.flags & LAUNCH_OWN_ALLOCATOR)
        return "the program has a malloc of its own; link the allocator as a shared library";
    if (process.had_second_libc)
        return "dlmopen loaded a second libc, whose blocks cannot be seen";
    if (process.flags & LAUNCH_LATE)
        return "tracing began after the process did; start it under `mtracer run`";
    if (pauses_have_been())
        return "recording has been paused; run it again without a pause";
    if (process.settings.sample_bytes)
        return "only samples are recorded; run it without MTRACE_SAMPLE";
    if (process.corruption || process.block->stop || process.block->lost_events ||
        process.fork_was_inexact)
        return "events were lost (a snapshot says why); run it again";
    return NULL;
}

/* It sleeps uninterruptibly until the child has gone; a thread that awaits us does not. */
bool process_thread_is_in_vfork(uint32_t tid) {
    enum { LOOKS = 200, LOOKS_ASLEEP = 5 }; /* a page fault looks the same, for a moment */
    char path[32];
    snprintf(path, sizeof path, "task/%u/children", tid);
    struct buffer children = {0};
    bool has_child = file_read(process.proc_fd, path, &children) && children.count;
    VEC_FREE(children);
    for (int look = 0, asleep = 0; has_child && look < LOOKS; look++) {
        char state = proc_state((int)tid);
        if (state != 'D' && state != 'R')
            return false;
        asleep = state == 'D' ? asleep + 1 : 0;
        if (asleep == LOOKS_ASLEEP)
            return true;
        sleep_ms(1);
    }
    return false;
}

bool process_read_thread_name(uint32_t tid, char *name, size_t size) {
    char path[32];
    snprintf(path, sizeof path, "task/%u/comm", tid);
    struct buffer text = {0};
    bool found = file_read(process.proc_fd, path, &text) && text.count;
    if (found)
        snprintf(name, size, "%.*s", (int)text.count - 1, text.items);
    VEC_FREE(text);
    return found;
}
