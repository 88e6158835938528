/* A master whose 1,000 workers, 20 at a time, each take 20 snapshots of a heap with 64 stacks. */
#include "timing.h"

#include <mtrace.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 1000, AT_ONCE = 20, SNAPSHOTS = 20, DEPTH = 6 };

__attribute__((noinline)) static void *branch(unsigned depth, unsigned bits) {
    if (!depth)
        return keep(malloc(100));
    if (bits & 1)
        return (char *)keep((char *)branch(depth - 1, bits >> 1) + 1) - 1;
    return keep(branch(depth - 1, bits >> 1));
}

static void allocate_everywhere(void) {
    for (unsigned bits = 0; bits < 1 << DEPTH; bits++)
        branch(DEPTH, bits);
}

int main(void) {
    allocate_everywhere();
    for (int i = 0; i < WORKERS; i++) {
        if (i >= AT_ONCE)
            wait(NULL);
        if (fork())
            continue;
        for (int taken = 0; taken < SNAPSHOTS; taken++) {
            allocate_everywhere();
            mtrace_snapshot(NULL);
        }
        exit(0);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
