/* owned_range.h: a range of the program's addresses that belongs to the tracer or the allocator. */
#pragma once
#include <stdint.h>

enum range_owner {
    RANGE_OF_NOBODY, /* an unused entry */
    RANGE_OF_TRACER,
    RANGE_OF_ALLOCATOR, /* memory that it mapped; glibc's is told from the maps file instead */
    RANGE_OF_ALLOCATOR_MODULE, /* its code and data, unless it is libc */
    RANGE_OF_LIBC_MODULE,      /* only if libc is the allocator */
};

struct owned_range {
    uint64_t start, bytes : 56, owner : 8;
};
