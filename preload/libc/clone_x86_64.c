#include "preload/libc/libc.h"

#include <errno.h>
#include <sys/syscall.h>

int libc_clone(int (*function)(void *), void *stack_top, int flags, void *argument) {
    register __typeof__(function) called __asm__("r8") = function;
    register void *passed __asm__("r9") = argument;
    long result;
    __asm__ volatile("syscall\n"
                     "test %%eax, %%eax\n"
                     "jnz 1f\n"
                     "xor %%ebp, %%ebp\n"
                     "mov %%r9, %%rdi\n"
                     "call *%%r8\n"
                     "mov %%eax, %%edi\n"
                     "mov %[exit], %%eax\n"
                     "syscall\n"
                     "1:"
                     : "=a"(result)
                     : "0"((long)SYS_clone), "D"((long)flags), "S"(stack_top), "r"(called),
                       "r"(passed), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory");
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    return (int)result;
}
