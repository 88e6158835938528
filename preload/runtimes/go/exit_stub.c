#include "preload/runtimes/go/runtime.h"

void go_hook_exit(struct code_range code) {
    (void)code;
}
