/* For processors that pass seven arguments in registers, where each call here becomes a jump. */
#include "preload/hooks/syscall_entry.h"
#include "preload/shim.h"

EXPORT long hook(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long pass_on(long number, long a, long b, long c, long d, long e, long f) __asm__("__wrap_syscall");

long pass_on(long number, long a, long b, long c, long d, long e, long f) {
    return hooks_next_syscall(number, a, b, c, d, e, f);
}

#define IS(mapping_number) number == (mapping_number) ||

long hook(long number, long a, long b, long c, long d, long e, long f) {
    if (EACH_MAPPING_SYSCALL(IS) false)
        return hooks_mapping_syscall(number, a, b, c, d, e, f);
    return pass_on(number, a, b, c, d, e, f);
}
