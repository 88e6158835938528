#include "collector/process/find_child.h"
#include "base/files.h"
#include "base/maps.h"
#include "base/proc.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

struct search {
    const struct process *parent;
    uint32_t unit;
    struct remote found;
};

static bool shows_unit(const struct search *search, int maps_fd) {
    struct maps maps = maps_open(maps_fd);
    uint64_t offset = (uint64_t)search->unit * POOL_UNIT_BYTES;
    bool found = false;
    for (struct mapping mapping; !found && maps_next(&maps, &mapping);)
        found = mapping.is_shared && mapping.inode == search->parent->program.pool_inode &&
                offset - mapping.offset < mapping.end - mapping.start;
    maps_close(&maps);
    return found;
}

/* The maps file that showed the block is kept: opened again, it could be that of a program which
 * the child has executed since. */
static bool try_pid(struct search *search, int pid, bool trusts_undumpable) {
    if (pid == getpid()) /* we have the block too, and may have been given a dead child's pid */
        return false;
    int proc_fd = proc_open(pid, ".", O_RDONLY);
    int maps_fd = openat(proc_fd, "maps", O_RDONLY | O_CLOEXEC);
    bool is_child;
    if (maps_fd >= 0)
        is_child = shows_unit(search, maps_fd);
    else /* a child that made itself undumpable cannot be checked, nor looked into */
        is_child = errno == EACCES && trusts_undumpable;
    if (is_child) {
        search->found = remote_adopt(pid, proc_fd, maps_fd);
        return true;
    }
    close(maps_fd);
    close(proc_fd);
    return false;
}

static void list_children(int parent, struct buffer *pids) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    glob_t lists = {0};
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++)
        file_read(AT_FDCWD, lists.gl_pathv[i], pids);
    globfree(&lists);
}

static void list_everyone(struct buffer *pids) {
    struct tid_list everyone = proc_everyone();
    VEC_EACH (pid, everyone)
        buffer_printf(pids, "%d ", *pid);
    VEC_FREE(everyone);
}

/* In another pid namespace, the child knows itself by another number than we do. */
static bool try_inner_pid(struct search *search, int inner_pid, bool among_children) {
    struct buffer pids = {0};
    if (among_children)
        list_children(search->parent->remote.pid, &pids);
    else
        list_everyone(&pids);
    bool found = false;
    for (char *at = buffer_text(&pids); !found;) {
        int candidate = (int)strtol(at, &at, 10);
        if (!candidate)
            break;
        if (proc_inner_pid(candidate) == inner_pid)
            found = try_pid(search, candidate, among_children);
    }
    VEC_FREE(pids);
    return found;
}

struct remote find_child(struct process *parent, const struct process_block *child, uint32_t unit) {
    int reported = (int)child->pid;
    struct search search = {
        .parent = parent, .unit = unit, .found = remote_adopt(reported, -1, -1)};
    bool *is_nested = &parent->program.is_nested;
    *is_nested |= reported == 1;
    bool found = !*is_nested && try_pid(&search, reported, true);
    if (!found && !child->in_exec)
        found = try_inner_pid(&search, reported, true);
    if (!found && !child->in_exec && *is_nested &&
        (parent->remote.proc_fd < 0 || proc_is_gone(parent->remote.pid)))
        try_inner_pid(&search, reported, false); /* a daemon, whose parent has left it */
    *is_nested |= search.found.pid != reported;
    return search.found;
}
