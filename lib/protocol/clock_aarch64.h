/* clock_aarch64.h: clock.h by the virtual counter. It may tick only every 40 ns, in which time a
 * block can pass to another thread. So a reading waits for the next tick: whatever depends on it
 * starts no earlier than that tick, and so reads a later one. */
#pragma once
#include <stdint.h>

#define CPU_CLOCK_NAME "arch_sys_counter"

static inline uint64_t cpu_clock(uintptr_t *zero) {
    uint64_t first, now;
    __asm__ volatile("dsb ishld; isb; mrs %0, cntvct_el0\n"
                     "1: isb; mrs %1, cntvct_el0; cmp %1, %0; b.eq 1b\n"
                     "eor %2, %1, %1"
                     : "=&r"(first), "=&r"(now), "=r"(*zero)
                     :
                     : "memory", "cc");
    return now;
}
