/* A plugin for reloads.c, with mimalloc or, under -DJEMALLOC, jemalloc. -DSHIFT moves its code. */
#include <stddef.h>

#ifdef JEMALLOC
#include <jemalloc/jemalloc.h>
#define TAKE(size) mallocx(size, 0)
#define GIVE(block) dallocx(block, 0)
#else
#include <mimalloc.h>
#define TAKE mi_malloc
#define GIVE mi_free
#endif

#ifdef SHIFT
__asm__(".text\n.skip 200, 0xcc");
#endif

static void *kept[1000];

void plugin_work(void) {
    for (int i = 0; i < 1000; i++)
        kept[i] = TAKE(1000);
}

void plugin_clear(void) {
    for (int i = 0; i < 1000; i++)
        GIVE(kept[i]);
}
