#include "preload/runtimes/go/runtime.h"

#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, EXIT_STACK_BYTES = 256 << 10 };

/* A goroutine's stack is too small for C. The first thread to exit takes this one. */
__attribute__((used)) static char *exit_stack_top;

__attribute__((used)) static void report_and_exit(int status) {
    shim_block_signals();
    shim_report_exit(status & 0xff, NULL);
    syscall(SYS_exit_group, status);
}

/* clang-format off */
__asm__(".pushsection .text\n"
        "on_go_exit:\n"
        ".cfi_startproc\n"
        ".cfi_undefined rip\n"
        "mov 8(%rsp), %edi\n"
        "xor %eax, %eax\n"
        "xchg %rax, exit_stack_top(%rip)\n"
        "test %rax, %rax\n"
        "jz 1f\n"
        "mov %rax, %rsp\n"
        "call report_and_exit\n"
        "1: mov $34, %eax\n" /* pause */
        "syscall\n"
        "jmp 1b\n"
        ".cfi_endproc\n"
        ".popsection");
/* clang-format on */
extern HIDDEN const char on_go_exit[];

void go_hook_exit(struct code_range code) {
    /* mov edi, [rsp+8]; mov eax, SYS_exit_group; syscall; ret */
    static const uint8_t original[] = {0x8b, 0x7c, 0x24, 0x08, 0xb8, 0xe7,
                                       0,    0,    0,    0x0f, 0x05, 0xc3};
    /* mov rax, on_go_exit; jmp rax */
    uint8_t jump[sizeof original] = {0x48, 0xb8, [10] = 0xff, 0xe0};
    const void *target = on_go_exit;
    memcpy(jump + 2, &target, sizeof target);
    uint8_t *place = memmem((void *)code.start, code.bytes, original, sizeof original);
    char *stack = place ? pages_new(EXIT_STACK_BYTES) : NULL;
    if (!stack)
        return;
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)stack, EXIT_STACK_BYTES);
    exit_stack_top = stack + EXIT_STACK_BYTES;
    size_t into = (uintptr_t)place % PAGE_BYTES;
    if (mprotect(place - into, into + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    memcpy(place, jump, sizeof jump);
    mprotect(place - into, into + sizeof jump, PROT_READ | PROT_EXEC);
}
