/* claim.h: a range of the program's addresses that is not the program's own. */
#pragma once
#include <stdint.h>

enum claimant {
    CLAIM_NONE,
    CLAIM_TRACER,
    CLAIM_ALLOCATOR,        /* memory that it mapped; glibc's is told from the maps file instead */
    CLAIM_ALLOCATOR_MODULE, /* its code and data, unless it is libc */
    CLAIM_LIBC_MODULE,      /* only if libc is the allocator */
};

struct claim {
    uint64_t start, bytes : 56, claimant : 8;
};
