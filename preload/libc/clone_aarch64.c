#include "preload/libc/libc.h"

#include <errno.h>
#include <sys/syscall.h>

int libc_clone(int (*function)(void *), void *stack_top, int flags, void *argument) {
    register long result __asm__("x0") = flags;
    register void *stack __asm__("x1") = stack_top;
    register long number __asm__("x8") = SYS_clone;
    register __typeof__(function) called __asm__("x9") = function;
    register void *passed __asm__("x10") = argument;
    __asm__ volatile("svc 0\n"
                     "cbnz x0, 1f\n"
                     "mov x29, 0\n"
                     "mov x0, x10\n"
                     "blr x9\n"
                     "mov x8, %[exit]\n"
                     "svc 0\n"
                     "1:"
                     : "+r"(result)
                     : "r"(stack), "r"(number), "r"(called), "r"(passed), [exit] "i"(SYS_exit)
                     : "memory");
    int pid = (int)result;
    if (pid < 0) {
        errno = -pid;
        return -1;
    }
    return pid;
}
