/* Keeps a block in static data whose first words look like the header of an arena's heap. */
#include <stdint.h>
#include <stdlib.h>

enum { HEAP_BYTES = 64 << 20 };

struct slot {
    uint32_t kind, id;
    void *next;
    size_t length;
    void *text;
};

static char table[3 * HEAP_BYTES];

int main(void) {
    volatile struct slot *slot = (void *)(table + -(uintptr_t)table % HEAP_BYTES);
    *slot = (struct slot){48, 7, NULL, 4096, malloc(24)};
    return 0;
}
