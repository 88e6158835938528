/* holder BLOCKS STACK_BITS [SMALLEST [FULL]]: holds that many small blocks, from 2^STACK_BITS
 * stacks, each block pointing to the one before; with FULL, its other words point to any earlier
 * ones. Then it obeys lines: "s" allocates without rest until the next line and prints its longest
 * pause in milliseconds; "w" does the same without allocating; a number replaces that many blocks;
 * "g" and a number gains that many bytes. */
#include "timing.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void **newest;

__attribute__((noinline)) static void *branch(unsigned depth, unsigned long bits, size_t size) {
    if (!depth)
        return keep(malloc(size));
    if (bits & 1)
        return (char *)keep((char *)branch(depth - 1, bits >> 1, size) + 1) - 1;
    return keep(branch(depth - 1, bits >> 1, size));
}

static double longest_pause(int allocates) {
    double longest = 0, last = seconds_now();
    for (int i = 0; i % 1000 || !poll(&(struct pollfd){.events = POLLIN}, 1, 0); i++) {
        if (allocates)
            free(keep(malloc(40)));
        double now = seconds_now();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    return longest * 1e3;
}

int main(int argc, char **argv) {
    size_t smallest = argc > 3 ? (size_t)atol(argv[3]) : 16;
    void **all = argc > 4 ? malloc((size_t)atol(argv[1]) * sizeof *all) : NULL;
    for (long i = 0; argc > 2 && i < atol(argv[1]); i++) {
        size_t size = smallest + (size_t)(i * 7919 % 65);
        void **block = branch((unsigned)atoi(argv[2]), (unsigned long)i, size);
        for (size_t word = 0; all && word < size / sizeof *block; word++)
            block[word] = word ? all[random() % (i + 1)] : (all[i] = block);
        *block = newest;
        newest = block;
    }
    free(all);
    dprintf(STDOUT_FILENO, "ready\n");
    static void *slots[1000];
    for (char line[32]; fgets(line, sizeof line, stdin) && *line != 'q';) {
        for (long i = 0, count = atol(line); i < count; i++) {
            free(slots[i * 7919 % 1000]);
            slots[i * 7919 % 1000] = branch(2, (unsigned long)i, 40);
        }
        if (*line == 'g')
            keep(malloc((size_t)atol(line + 1)));
        if (*line != '\n')
            dprintf(STDOUT_FILENO, "%.2f\n",
                    *line == 's' || *line == 'w' ? longest_pause(*line == 's') : 0);
    }
    return 0;
}
