/* glibc_threads.h: how glibc lays out its threads. Its heap is in heaps/glibc/. */
#pragma once
#include "base/block_list.h"
#include "remote/pointer_map.h"

enum {
    /* Before 2.42, a thread's stack stands on a mapping with no access, of at most this size. */
    GLIBC_LARGEST_GUARD_BYTES = 128 << 10,
    /* As much of a thread's descriptor as has the values of pthread_setspecific. */
    GLIBC_DESCRIPTOR_BYTES = 0x700,
};

/* Where the descriptor starts, in a thread's stack that ends at `end`; 0 if not found. */
uint64_t glibc_find_control_block(const struct pointer_map *memory, uint64_t end);
/* Where a thread's descriptor has the argument of its start routine; 0 if not found. */
uint64_t glibc_find_thread_argument(const struct pointer_map *memory, const struct layout *layout,
                                    uint64_t control_block);
/* If `top_page`, which ends at `end`, is the top of a thread's stack: where that starts. Else 0. */
uint64_t glibc_stack_start(const uint64_t *top_page, size_t page_bytes, uint64_t end);

struct glibc_thread {
    uint64_t routine, argument; /* 0 if not found */
    bool is_unjoined;           /* it has ended, and nobody has joined or detached it */
};
/* From the top page of its stack. */
struct glibc_thread glibc_describe_thread(const uint64_t *top_page, size_t page_bytes,
                                          const struct layout *layout);

/* Where a thread has the variables of the module that was the `number`th to bring any, from 1; 0 if
 * not found. */
uint64_t glibc_find_tls_block(const struct pointer_map *memory, uint64_t thread_pointer,
                              size_t number);
