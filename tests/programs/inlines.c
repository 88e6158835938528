/* The tests find each call's line by its comment. */
#include <stdlib.h>

void *volatile block;

static inline __attribute__((always_inline)) void innermost(size_t size) {
    block = malloc(size); /* line of innermost */
    __asm__ volatile("nop");
}

static inline __attribute__((always_inline)) void middle(size_t size) {
    innermost(size + 1); /* line of middle */
    __asm__ volatile("nop");
}

__attribute__((noinline)) static void outer(size_t size) {
    middle(size + 1); /* line of outer */
    __asm__ volatile("nop");
}

int main(int argc, char **argv) {
    outer(4997 + (size_t)argc + !argv); /* line of main */
    return 0;
}
