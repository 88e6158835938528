#include "preload/runtimes/go/runtime.h"

uint32_t go_stack(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native) {
    (void)recorder, (void)hook_frame;
    return native;
}
