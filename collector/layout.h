/* layout.h: what each part of the process's address space is for. Draining thread only. */
#pragma once
#include "protocol/owned_range.h"

#include <stdbool.h>
#include <stddef.h>

enum use {
    USE_OTHER, /* may yet hold blocks: glibc maps large ones one by one */
    USE_ALLOCATOR,
    USE_DIRECT,
    USE_FILE,
    USE_STACK,
    USE_TRACER,
    USE_COUNT,
};

struct span {
    uint64_t start, end;
    enum use use;
    enum range_owner owner;
    bool is_accessible, is_shared, is_writable;
    bool is_main_stack;
};

struct layout {
    struct span *items; /* in order */
    size_t count, capacity;
    bool allocator_is_libc;
};

/* Empty if the maps file cannot be read. The caller frees it. */
struct layout layout_read(void);
