/* A server with a large heap that forks 100 times a second. Prints the rate that it reached, and
 * its longest turn in milliseconds. */
#include "timing.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FORKS = 500, BLOCKS = 1000000, CALLS_PER_TURN = 5000 };

int main(void) {
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < BLOCKS; i++)
        keep(malloc(24));
    usleep(300000);
    double start = seconds_now(), longest = 0;
    for (int turn = 1; turn <= FORKS; turn++) {
        double began = seconds_now();
        if (!fork())
            _exit(!keep(malloc(100)));
        for (int i = 0; i < CALLS_PER_TURN; i++)
            free(keep(malloc(64)));
        double now = seconds_now(), early = start + turn * 0.01 - now;
        longest = now - began > longest ? now - began : longest;
        if (early > 0)
            usleep((useconds_t)(early * 1e6));
    }
    printf("%.1f %.1f\n", FORKS / (seconds_now() - start), longest * 1e3);
    return 0;
}
