#include "preload/unwind/reference_steps.h"

bool reference_steps_load(void *library) {
    (void)library;
    return false;
}

int reference_steps_trace(void **pcs, int capacity) {
    (void)pcs, (void)capacity;
    return 0;
}
