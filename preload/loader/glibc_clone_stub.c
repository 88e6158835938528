/* Other processors are supported only with a glibc whose own function is sound. */
#include "preload/loader/glibc.h"

#include <sched.h>

int glibc_clone(int (*function)(void *), void *stack_top, int flags, void *argument) {
    return clone(function, stack_top, flags, argument);
}
