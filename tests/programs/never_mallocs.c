/* Takes its memory straight from the kernel, as a runtime with a heap of its own does. */
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    char line;
    mallopt(M_ARENA_MAX, 2); /* sets the arena up, as a new glibc does unasked */
    void *heap = mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return heap == MAP_FAILED || write(STDOUT_FILENO, "ready\n", 6) < 0 ||
           read(STDIN_FILENO, &line, 1) < 0;
}
