/* In C, the seventh argument might be written back to the caller's stack, whether it is one or not.
 */
#include "preload/hooks/syscall_entry.h"

#define TEXT(number) #number
#define JUMP_IF_IS(number) "cmp $" TEXT(number) ", %edi\n je hooks_mapping_syscall\n"
#define JUMP_IF_ABOVE(number) "cmp $" TEXT(number) ", %edi\n ja __wrap_syscall\n"

/* clang-format off */
__asm__(".pushsection .text\n"
        ".globl syscall, __wrap_syscall\n"
        ".hidden __wrap_syscall\n"
        ".type syscall, @function\n"
        ".p2align 6\n"
        "syscall:\n"
        ".cfi_startproc\n"
        "endbr64\n"
        JUMP_IF_ABOVE(SYS_shmdt) /* the highest of them */
        EACH_MAPPING_SYSCALL(JUMP_IF_IS)
        "__wrap_syscall:\n"
        "jmp *hooks_next_syscall(%rip)\n"
        ".cfi_endproc\n"
        ".size syscall, . - syscall\n"
        ".popsection");
/* clang-format on */
