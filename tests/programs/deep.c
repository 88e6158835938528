/* A plugin that takes memory in every way, from whichever allocator it is bound to. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

void *_Znwm(size_t size) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier): new */
void *volatile blocks[10];

void plugin_entry(void) {
    free(malloc(5));
    blocks[0] = malloc(1);
    blocks[1] = calloc(2, 5);
    blocks[2] = realloc(malloc(3), 100);
    blocks[3] = aligned_alloc(8, 1000);
    blocks[4] = memalign(64, 10000);
    blocks[5] = valloc(100000);
    if (posix_memalign((void **)&blocks[6], 64, 1000000))
        abort();
    blocks[7] = _Znwm ? _Znwm(10000000) : malloc(10000000);
    blocks[8] = mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
