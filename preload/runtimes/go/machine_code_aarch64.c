#include "preload/runtimes/go/machine_code.h"

#include <string.h>

/* After the call it loads the goroutine, the top of that one's stack, and the depth. */
struct go_slots go_find_slots(const uint8_t *after_call) {
    /* ldr x28, [sp]; ldr x5, [x28, 8]; ldr x6, [sp, 8] */
    static const uint32_t loads[] = {0xf94003fc, 0xf9400785, 0xf94007e6};
    size_t found = 0;
    for (size_t at = 0; at < GO_CODE_BYTES; at += sizeof *loads)
        if (!memcmp(after_call + at, &loads[found], sizeof *loads) &&
            ++found == sizeof loads / sizeof *loads)
            return (struct go_slots){.goroutine = 0, .depth = 8};
    return (struct go_slots){0};
}

/* Go keeps a frame's record just below its stack pointer. */
bool go_enter_frames(struct registers *at, uintptr_t sp) {
    at->sp = at->bp = sp - 8;
    return true;
}

/* crosscall2 has no record, and its frame differs between versions. */
bool go_step_in_callback(struct registers *at, uintptr_t *end) {
    (void)at, (void)end;
    return false;
}

/* clang-format off */
__asm__(".pushsection .text\n"
        "on_go_exit:\n"
        ".cfi_startproc\n"
        ".cfi_undefined x30\n"
        "hint 34\n" /* bti c */
        "ldr w0, [sp, 8]\n"
        "adrp x1, go_exit_stack\n"
        "add x1, x1, :lo12:go_exit_stack\n"
        "1: ldaxr x2, [x1]\n"
        "stlxr w3, xzr, [x1]\n"
        "cbnz w3, 1b\n"
        "cbz x2, 2f\n"
        "mov sp, x2\n"
        "bl go_exit_now\n"
        "2: mov x0, 0; mov x1, 0; mov x2, 0; mov x3, 0; mov x8, 73\n" /* ppoll, for ever */
        "svc 0\n"
        "b 2b\n"
        ".cfi_endproc\n"
        ".popsection");
/* clang-format on */
extern HIDDEN const char on_go_exit[];

struct go_exit go_describe_exit(void) {
    /* ldrsw x0, [sp, 8]; mov x8, SYS_exit_group; svc 0; ret */
    static const uint32_t original[] = {0xb9800be0, 0xd2800bc8, 0xd4000001, 0xd65f03c0};
    static const uint32_t jump[] = {0x58000050, 0xd61f0200}; /* ldr x16, 1f; br x16; 1: */
    struct go_exit exit = {.bytes = sizeof original};
    memcpy(exit.original, original, sizeof original);
    memcpy(exit.jump, jump, sizeof jump);
    memcpy(exit.jump + sizeof jump, &(const void *){on_go_exit}, sizeof(void *));
    return exit;
}
