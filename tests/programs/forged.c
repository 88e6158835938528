/* Puts one stray word in its own ring: a detach record without the proof. */
#include "cases.h"
#include "protocol/records.h"
#include "protocol/ring.h"

CASE(detach) {
    before(10);
    struct ring *ring = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[512], *at; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
        if (strstr(line, "memfd:mtrace") && end - start >= sizeof *ring)
            ring = (struct ring *)start;
    }
    fclose(maps);
    CHECK(ring);
    uint64_t position = ring->written;
    ring_put(ring, position, record_head(RECORD_DETACH, 1));
    ring_publish(ring, position + 1);
    await_test();
}
