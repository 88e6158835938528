#include "preload/runtimes/go/machine_code.h"

#include <string.h>

/* After the call it loads the goroutine, `mov rdi, [rsp+N]`, and the top of that one's stack,
 * `mov rsi, [rdi+8]`. The depth is in the word below. */
struct go_slots go_find_slots(const uint8_t *after_call) {
    static const uint8_t load_goroutine[] = {0x48, 0x8b, 0x7c, 0x24};
    static const uint8_t load_top[] = {0x48, 0x8b, 0x77, 0x08, 0x48, 0x2b};
    for (const uint8_t *at = after_call; at < after_call + GO_CODE_BYTES / 2; at++) {
        uint32_t offset = at[sizeof load_goroutine];
        if (!memcmp(at, load_goroutine, sizeof load_goroutine) && offset && offset % 8 == 0 &&
            !memcmp(at + sizeof load_goroutine + 1, load_top, sizeof load_top))
            return (struct go_slots){.goroutine = offset, .depth = offset - 8};
    }
    return (struct go_slots){0};
}

/* The stack may have moved during a callback, so the frame pointer that C code has saved tells only
 * the place within an aligned 2 KiB. Before Go 1.21 asmcgocall had no frame. */
bool go_enter_frames(struct registers *at, uintptr_t sp) {
    enum { STACK_ALIGNMENT = 2048 };
    if (!at->bp)
        return false;
    at->bp = sp + (at->bp - sp) % STACK_ALIGNMENT;
    at->sp = sp;
    return true;
}

/* crosscall2 may save the frame pointer a second time, right under the first. */
bool go_step_in_callback(struct registers *at, uintptr_t *end) {
    if (is_in_frame(at->bp, at->sp) && stack_bounds_admit(end, at->sp, at->bp, at->bp + 8) &&
        load(at->bp) == at->bp + 8)
        at->bp += 8;
    return step(at, rule_make(RULE_BP, 2, 16), end);
}

/* clang-format off */
__asm__(".pushsection .text\n"
        "on_go_exit:\n"
        ".cfi_startproc\n"
        ".cfi_undefined rip\n"
        "mov 8(%rsp), %edi\n"
        "xor %eax, %eax\n"
        "xchg %rax, go_exit_stack(%rip)\n"
        "test %rax, %rax\n"
        "jz 1f\n"
        "mov %rax, %rsp\n"
        "call go_exit_now\n"
        "1: mov $34, %eax\n" /* pause */
        "syscall\n"
        "jmp 1b\n"
        ".cfi_endproc\n"
        ".popsection");
/* clang-format on */
extern HIDDEN const char on_go_exit[];

struct go_exit go_describe_exit(void) {
    struct go_exit exit = {
        .bytes = 12,
        /* mov edi, [rsp+8]; mov eax, SYS_exit_group; syscall; ret */
        .original = {0x8b, 0x7c, 0x24, 0x08, 0xb8, 0xe7, 0, 0, 0, 0x0f, 0x05, 0xc3},
        /* mov rax, on_go_exit; jmp rax */
        .jump = {0x48, 0xb8, [10] = 0xff, 0xe0}};
    memcpy(exit.jump + 2, &(const void *){on_go_exit}, sizeof(void *));
    return exit;
}
