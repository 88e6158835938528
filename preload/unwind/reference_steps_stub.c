#include "preload/unwind/reference_steps.h"

bool reference_steps_load(void *library) {
    (void)library;
    return false;
}

bool reference_steps_have_room(const void *frame) {
    (void)frame;
    return true;
}

int reference_steps_trace(void **pcs, int capacity) {
    (void)pcs, (void)capacity;
    return 0;
}
