/* Spins with a value in the whole of an SVE register until SIGTERM, and fails if it changes. */
#include "cases.h"

static volatile sig_atomic_t is_ending;

static void end(int signal) {
    is_ending = signal;
}

CASE(spins) {
    signal(SIGTERM, end);
    say("ready\n");
    uint64_t differences = 0;
#ifdef __aarch64__
    __asm__ volatile(".arch_extension sve; ptrue p1.b; index z16.d, 1, 3\n"
                     "1: index z17.d, 1, 3; cmpne p2.d, p1/z, z16.d, z17.d; cntp %0, p1, p2.d\n"
                     "cbnz %0, 2f; ldr w9, %1; cbz w9, 1b\n"
                     "2:"
                     : "=&r"(differences)
                     : "Q"(is_ending)
                     : "x9", "v16", "v17", "cc");
#endif
    CHECK(!differences);
}
