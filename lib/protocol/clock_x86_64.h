/* clock_x86_64.h: clock.h by the time stamp counter. */
#pragma once
#include <stdint.h>

#define CPU_CLOCK_NAME "tsc"

static inline uint64_t cpu_clock(uintptr_t *zero) {
    uint64_t low, high;
    __asm__ volatile("lfence\n\trdtsc\n\tmov %0, %2\n\tshr $32, %2"
                     : "=a"(low), "=d"(high), "=r"(*zero)
                     :
                     : "memory", "cc");
    return high << 32 | low;
}
