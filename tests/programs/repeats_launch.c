/* Stands in for libc's syscall, and repeats the shim's request for a collector from outside. */
#include "protocol/attach.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

static long raw(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

long repeating_syscall(long number, long a, long b, long c, long d, long e,
                       long f) __asm__("syscall");
long repeating_syscall(long number, long a, long b, long c, long d, long e, long f) {
    long result = raw(number, a, b, c, d, e, f);
    volatile struct outside_launch *order = (struct outside_launch *)a;
    if (number == OUTSIDE_LAUNCH_SYSCALL && labs(a - (long)&result) < 1 << 16 &&
        order->is_done == 1) {
        for (int i = 0; i < 4; i++) {
            order->is_done = 0;
            raw(number, a, 0, 0, 0, 0, 0);
        }
        order->is_done = 1;
    }
    if (result >= 0 || result <= -4096)
        return result;
    errno = (int)-result;
    return -1;
}
