/* A stack can end where an area ends, where the stack above it starts, or just above a running
 * thread's list of robust mutexes, which is in its descriptor. Those places are tried from the top
 * down. */
#include "remote/thread_stacks.h"

#include "base/alloc.h"
#include "base/block_list.h"
#include "base/proc.h"
#include "remote/glibc_threads.h"
#include "remote/remote_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

struct prober {
    struct remote_memory memory;
    const struct layout *layout;
    size_t page_bytes;
};

static bool may_hold_stacks(const struct area *area) {
    return (area->use == USE_OTHER || area->use == USE_STACK) && area->is_writable &&
           !area->is_shared && !area->is_main_stack;
}

/* The start of the stack that ends at `end`, or 0. */
static uint64_t probe(const struct prober *prober, uint64_t end) {
    uint64_t top = end - prober->page_bytes;
    const struct area *area = layout_find(prober->layout, top);
    if (!area || !may_hold_stacks(area))
        return 0;
    if (!remote_memory_read_if_written(&prober->memory, top, prober->memory.words,
                                       prober->page_bytes))
        return 0;
    return glibc_stack_start(prober->memory.words, prober->page_bytes, end);
}

static int highest_first(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)right, *(const uint64_t *)left);
}

static int lowest_first(const void *left, const void *right) {
    return ORDER(((const struct thread_stack *)left)->start,
                 ((const struct thread_stack *)right)->start);
}

struct thread_stacks thread_stacks_find(const struct remote *remote, const struct layout *layout) {
    struct thread_stacks stacks = {0};
    struct tid_list tids = {0};
    if (!remote->dump)
        tids = proc_threads(remote->pid);
    size_t page = (size_t)getpagesize();
    struct prober prober = {
        .memory = remote_memory_open(remote, 0), .layout = layout, .page_bytes = page};

    struct address_list ends = {0};
    VEC_EACH (area, *layout)
        if (may_hold_stacks(area))
            VEC_PUSH(ends, area->end);
    VEC_EACH (tid, tids) {
        uint64_t head, size;
        if (*tid != remote->pid && !syscall(SYS_get_robust_list, *tid, &head, &size))
            VEC_PUSH(ends, (head + page) & -page);
    }
    VEC_SORT(ends, highest_first);

    uint64_t lowest = UINT64_MAX;
    VEC_EACH (first, ends) {
        for (uint64_t end = *first; end <= lowest;) {
            uint64_t start = probe(&prober, end);
            if (!start)
                break;
            VEC_PUSH(stacks, (struct thread_stack){.start = start,
                                                   .end = end,
                                                   .thread = glibc_describe_thread(
                                                       prober.memory.words, page, layout)});
            lowest = end = start;
        }
    }
    VEC_SORT(stacks, lowest_first);
    VEC_FREE(ends);
    VEC_FREE(tids);
    remote_memory_close(&prober.memory);
    return stacks;
}
