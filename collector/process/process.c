#include "collector/process/process.h"
#include "base/files.h"
#include "base/maps.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"

#include <stdio.h>

/* `collector_tid` is a robust futex, which the kernel marks when we die. The list that names it is
 * in our own memory, as the program could scribble over the links of a shared pthread mutex. */
static void have_kernel_mark_our_death(struct process_block *block) {
    static struct robust_list_head head;
    static struct robust_list entry;
    head.list.next = &entry;
    entry.next = &head.list;
    head.futex_offset = (long)((uintptr_t)&block->collector_tid - (uintptr_t)&entry);
    block->collector_tid = (uint32_t)getpid();
    syscall(SYS_set_robust_list, &head, sizeof head);
}

void process_init(struct process *process, const struct program *program, struct remote remote,
                  struct process_block *block, uint32_t unit) {
    uint64_t unique = hash_mix(hash_mix((uint64_t)program->started_unix_ms, (uint64_t)now_us()),
                               (uint64_t)remote.pid);
    *process = (struct process){
        .program = *program,
        .remote = remote,
        .pid_fd = -1,
        .inner_pid = remote.pid,
        .block = block,
        .block_unit = unit,
        .run_id = (int64_t)(unique >> 12), /* so that JavaScript's numbers hold it */
    };
    /* With no folder it is gone already, and whatever has that pid now is another process. */
    if (remote.proc_fd >= 0)
        process->pid_fd = (int)syscall(SYS_pidfd_open, remote.pid, 0);
    if (program->is_nested)
        process->inner_pid = proc_inner_pid(remote.pid);
    process->remote.progress = &block->heartbeat;
    have_kernel_mark_our_death(block);
}

void process_add_parent(struct process *process, int64_t run_id, int64_t forked_ms) {
    struct program *program = &process->program;
    if (program->ancestor_count == ANCESTOR_LIMIT) { /* the second oldest makes way */
        program->ancestor_count--;
        memmove(program->ancestors + 1, program->ancestors + 2,
                (program->ancestor_count - 1) * sizeof *program->ancestors);
    }
    program->ancestors[program->ancestor_count++] = (struct ancestor){run_id, forked_ms};
    process->forked_ms = forked_ms;
}

void process_recycle_block(struct process *process) {
    /* First, or our exit would mark whoever gets the block next. */
    syscall(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
    pool_recycle(&process->program.pool, process->block_unit, process->block,
                 sizeof *process->block);
}

void process_read_identity(struct process *process) {
    struct program *program = &process->program;
    program->command =
        proc_read_command(process->remote.proc_fd, program->name, sizeof program->name);
    struct maps maps = maps_open(process->remote.maps_fd);
    for (struct mapping mapping; !program->pool_inode && maps_next(&maps, &mapping);)
        if (mapping.is_shared && text_starts(mapping.path, "/SYSV"))
            program->pool_inode = mapping.inode;
    maps_close(&maps);
    program->runtimes = runtimes_read(&process->remote);
}

void process_translate_tids(const struct process *process, uint32_t *tids, size_t count) {
    if (!process->program.is_nested)
        return;
    uint32_t *ours = must_calloc(count, sizeof *ours);
    struct tid_list threads = proc_threads(process->remote.pid);
    VEC_EACH (tid, threads) {
        uint32_t inner = (uint32_t)proc_inner_pid(*tid);
        for (size_t i = 0; i < count; i++)
            if (tids[i] == inner)
                ours[i] = (uint32_t)*tid;
    }
    for (size_t i = 0; i < count; i++)
        tids[i] = ours[i];
    VEC_FREE(threads);
    free(ours);
}

int64_t process_now_ms(const struct process *process) {
    return now_ms() - process->program.origin_ms;
}

int64_t process_rss_bytes(const struct process *process) {
    int64_t rss_bytes, virtual_bytes;
    if (!ending_keeps_memory(process->ending) ||
        !remote_read_sizes(&process->remote, &rss_bytes, &virtual_bytes))
        return -1;
    return rss_bytes;
}

bool process_note_corruption(struct process *process, const char *what) {
    if (!process->corruption)
        process->corruption = what;
    /* A detach must still end us, and this is the only way left in which it can say so. */
    uint32_t stop = process->block->stop;
    if (stop != STOP_DETACHED)
        atomic_compare_exchange_strong(&process->block->stop, &stop, STOP_BY_COLLECTOR);
    return false;
}
