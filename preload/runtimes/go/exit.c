#include "preload/runtimes/go/runtime.h"

#include "preload/record/owned_ranges.h"
#include "preload/runtimes/go/machine_code.h"
#include "protocol/pages.h"

#include <string.h>
#include <sys/mman.h>

enum { EXIT_STACK_BYTES = 256 << 10 };

/* Its top. A goroutine's stack is too small for C. */
char *go_exit_stack;

void go_exit_now(int status) {
    shim_block_signals();
    shim_report_exit(status & 0xff, NULL);
    syscall(SYS_exit_group, status);
}

void go_hook_exit(struct code_range code) {
    struct go_exit exit = go_describe_exit();
    char *place = memmem((void *)code.start, code.bytes, exit.original, exit.bytes);
    char *stack = place ? pages_new(EXIT_STACK_BYTES) : NULL;
    if (!stack)
        return;
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)stack, EXIT_STACK_BYTES);
    go_exit_stack = stack + EXIT_STACK_BYTES;
    size_t into = (uintptr_t)place % (uintptr_t)getpagesize();
    if (mprotect(place - into, into + exit.bytes, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    memcpy(place, exit.jump, exit.bytes);
    __builtin___clear_cache(place, place + exit.bytes);
    mprotect(place - into, into + exit.bytes, PROT_READ | PROT_EXEC);
}
