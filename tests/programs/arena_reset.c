/* Frees many blocks at once, with their arena of jemalloc's. */
#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    unsigned arena;
    mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0);
    for (int i = 0; i < 1000; i++)
        *(volatile char *)mallocx(1000, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE) = 1;
    char name[32];
    snprintf(name, sizeof name, "arena.%u.reset", arena);
    if (mallctl(name, NULL, NULL, NULL, 0) || write(1, "ready\n", 6) < 0)
        return 1;
    return read(0, name, 1) < 0;
}
