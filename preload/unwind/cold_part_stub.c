/* For aarch64, compilers split no function unless they are asked to. */
#include "preload/unwind/walker.h"

void walker_find_cold_parts(struct code_range function, struct code_range *parts, size_t count) {
    (void)function, (void)parts, (void)count;
}
