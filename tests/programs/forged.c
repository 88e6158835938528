/* Puts one stray word in the tracer's shared memory. */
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
