/* Writes in the tracer's shared memory: one stray word, or garbage. */
#include "cases.h"
#include "protocol/process_block.h"
#include "protocol/records.h"
#include "protocol/ring.h"

static void *shared_mapping_of(size_t bytes) {
    void *found = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512], *at; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
        if (strstr(line, "memfd:mtrace") && end - start - bytes < (size_t)getpagesize())
            found = (void *)start;
    }
    fclose(maps);
    CHECK(found);
    return found;
}

/* A detach record without the proof. */
CASE(detach) {
    before(10);
    struct ring *ring = shared_mapping_of(sizeof *ring);
    uint64_t position = ring->written;
    ring_put(ring, position, record_head(RECORD_DETACH, 1));
    ring_publish(ring, position + 1);
    await_test();
}

CASE(stray_pause) {
    struct process_block *block = shared_mapping_of(sizeof *block);
    block->pause = PAUSE_NEW_BLOCKS;
    before(10);
    await_test();
}

/* Overwrites the tracer's shared memory: all of it, or a few words of each mapping's start. */
static void scribble(uint64_t *seed, int style) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    while (fgets(line, sizeof line, maps)) {
        char *at;
        uint64_t *start = (uint64_t *)strtoull(line, &at, 16),
                 *end = (uint64_t *)strtoull(at + 1, &at, 16);
        for (uint64_t *word = start; strstr(line, "memfd:mtrace") && at[2] == 'w' && word < end;
             word++) {
            uint64_t garbage = (uint64_t)next_random(seed) << 33 ^ next_random(seed);
            if (style == 0 || (style == 1 && garbage % 8 == 0))
                *word = garbage;
            else if (style == 2)
                *word = *seed % 2 && word - start < 64 ? UINT64_MAX : 0;
            else if (style == 3 && word - start >= 32) /* plausible records */
                *word = (0xa0 + garbage % 24) << 56 | garbage >> (8 + next_random(seed) % 56);
            else if (style == 3 && word == start)
                *word += 5000;
        }
    }
    fclose(maps);
}

CASE(scribbles) {
    uint64_t seed = (uint64_t)atoi(arguments[0]);
    churn(1000);
    scribble(&seed, (int)(seed % 4));
    await_test();
    churn(300000);
}
