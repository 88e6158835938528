#include "collector/output/jit_names.h"

#include "base/files.h"

#include <fcntl.h>

#define LARGEST_MAP_BYTES (1LL << 30)
enum { CLOCK_SLACK_MS = 100 };

void jit_names_ask(struct jit_names *jit, uint64_t address, uint32_t place) {
    VEC_PUSH(jit->unnamed,
             (struct perf_query){.address = address, .tag = place, .map_bytes = UINT64_MAX});
    jit->read_at_ns = 0;
}

/* Anyone can write in /tmp, and an earlier process with this pid may have left its own map. */
static bool is_trusted(const struct stat *map, const struct process *process) {
    struct stat folder;
    bool is_own = map->st_uid == geteuid() ||
                  (!fstat(process->remote.proc_fd, &folder) && map->st_uid == folder.st_uid);
    return is_own && S_ISREG(map->st_mode) && map->st_nlink == 1 && map->st_size > 0 &&
           map->st_size <= LARGEST_MAP_BYTES &&
           file_modified_ns(map) / 1000000 + CLOCK_SLACK_MS >=
               process->program.runtimes.began_unix_ms;
}

static int by_address(const void *left, const void *right) {
    const struct perf_query *a = left, *b = right;
    return ORDER(a->address, b->address);
}

static void take_answers(struct jit_names *jit, struct snapshot *names, struct frame_list *frames) {
    size_t left = 0;
    VEC_EACH (query, jit->unnamed) {
        char *name = query->name;
        if (name)
            frames->items[query->tag] =
                snapshot_add_frame(names, perf_map_frame(name, query->address));
        else
            jit->unnamed.items[left++] = *query;
        free(name);
    }
    jit->unnamed.count = jit->timed_count = left;
}

static int open_map(const struct process *process) {
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    if (*process->remote.root)
        return file_open_beneath(process->remote.root_fd, perf_map_path(process->inner_pid).text,
                                 flags);
    return open(perf_map_path(process->inner_pid).text, flags);
}

void jit_names_note_time(struct jit_names *jit, const struct process *process) {
    if (jit->timed_count == jit->unnamed.count)
        return;
    int fd = open_map(process);
    struct stat status = {0};
    if (fd >= 0) {
        fstat(fd, &status);
        close(fd);
    }
    for (; jit->timed_count < jit->unnamed.count; jit->timed_count++)
        jit->unnamed.items[jit->timed_count].map_bytes = (uint64_t)status.st_size;
}

bool jit_names_update(struct jit_names *jit, const struct process *process, struct snapshot *names,
                      struct frame_list *frames) {
    jit_names_note_time(jit, process);
    int fd = open_map(process);
    struct stat status;
    FILE *file = NULL;
    if (fd >= 0 && !fstat(fd, &status) && is_trusted(&status, process))
        file = fdopen(fd, "r");
    if (!file) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    if (jit->unnamed.count &&
        (jit->read_at_ns != file_modified_ns(&status) || jit->read_bytes != status.st_size)) {
        VEC_SORT(jit->unnamed, by_address);
        perf_map_read(file, jit->unnamed.items, jit->unnamed.count);
        take_answers(jit, names, frames);
        jit->read_at_ns = file_modified_ns(&status);
        jit->read_bytes = status.st_size;
    }
    fclose(file);
    return true;
}
