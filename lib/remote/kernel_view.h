/* kernel_view.h: what the kernel says of a process's memory. Reports start from these figures, and
 * subtract what they can explain. Of a core file there are only the mappings
 * and the threads' stacks. */
#pragma once
#include "remote/headroom.h"
#include "remote/open_files.h"
#include "remote/remote.h"
#include "remote/thread_stacks.h"

struct viewed_mapping {
    uint64_t start, end;
    const char *name; /* as the maps file has it */
    bool is_writable, is_executable, is_shared;
    bool is_hugetlb;      /* so its pages are no part of RSS */
    int64_t shared_bytes; /* resident, and mapped by another process too */
};

/* Empty when zeroed. A figure of -1 is not known. */
struct kernel_view {
    VEC(struct viewed_mapping) mappings; /* in order */
    bool has_page_counts;                /* in its mappings, and in the next four figures */
    int64_t private_bytes, proportional_bytes, huge_page_bytes, swap_bytes;
    int64_t shmem_bytes, dev_shm_bytes, threads;
    bool has_open_files;
    struct open_files open_files; /* their bytes are those that are not resident in a mapping */
    bool has_thread_stacks;       /* its memory may be read */
    struct thread_stacks thread_stacks;
    struct headroom room;
    bool is_of_go; /* the program was built by Go */
    struct arena arena;
};

/* It takes about as long as the kernel needs to go through the process's page tables. Any thread
 * may call it. */
struct kernel_view kernel_view_read(const struct remote *remote, const struct layout *layout);
void kernel_view_release(struct kernel_view *view);
