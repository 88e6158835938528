/* Workloads whose true figures are known, for sampling to estimate. */
#include "cases.h"

ALLOCATOR(tiny)
ALLOCATOR(large)

/* The sizes of a round add up to the mean that the tests use, the worst case for a fixed stride. */
CASE(periodic) {
    for (int round = 0; round < 2000; round++) {
        for (int i = 0; i < 8; i++)
            tiny(15);
        before(1000);
        keep(realloc(during(100), 2865));
        if (round % 100 == 0)
            large(100000);
        churn(3);
    }
}

CASE(steady_beside_a_leak) {
    static void *slots[20000];
    for (int round = 0; round < 8; round++) {
        for (unsigned i = 0; i < 20000; i++) {
            free(slots[i]);
            slots[i] = branch(4, i, during, 100);
        }
        for (int i = 0; i < 2000; i++)
            after(100);
        raise(SIGUSR1);
    }
}
