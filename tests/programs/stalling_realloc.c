/* A library whose realloc waits for the test, before it moves a block of one size and after. */
#include <stdlib.h>
#include <unistd.h>

enum { STALLING_BYTES = 77777 };

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libc's name */
void *__libc_realloc(void *old, size_t size);

static void await_test(size_t size) {
    char byte;
    if (size == STALLING_BYTES &&
        (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0))
        abort();
}

void *realloc(void *old, size_t size) {
    await_test(size);
    void *block = __libc_realloc(old, size);
    await_test(size);
    return block;
}
