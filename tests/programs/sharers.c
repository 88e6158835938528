/* Six children share 24 MB with this process, which in each round comes to have 4 MB more alone. */
#include "cases.h"

enum { CHILDREN = 6, PIECE_BYTES = 4 << 20, BYTES = CHILDREN * PIECE_BYTES };

static void read_pages(const volatile char *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4096)
        (void)start[at];
}

static pid_t start_child(const char *piece) {
    pid_t child = fork();
    if (child)
        return child;
    read_pages(piece, PIECE_BYTES);
    (void)raise(SIGSTOP);
    _exit(0);
}

static void start_children(const char *memory, pid_t *children) {
    for (size_t i = 0; i < CHILDREN; i++) {
        children[i] = start_child(memory + i * PIECE_BYTES);
        CHECK(waitpid(children[i], NULL, WUNTRACED) == children[i]);
    }
}

CASE(outlives_readers_of_a_file) {
    FILE *file = fopen("data", "w+");
    for (size_t i = 0; file && i < BYTES; i++)
        CHECK(putc_unlocked(1, file) != EOF);
    CHECK(file && !fflush(file));
    char *memory = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fileno(file), 0);
    CHECK(memory != MAP_FAILED && !fclose(file));
    pid_t children[CHILDREN];
    start_children(memory, children);
    read_pages(memory, BYTES);
    for (size_t i = 0; i < CHILDREN; i++) {
        await_test();
        CHECK(!kill(children[i], SIGKILL) && waitpid(children[i], NULL, 0) == children[i]);
    }
    await_test();
}

CASE(copies_pages) {
    char *memory = memset(during(BYTES), 1, BYTES);
    pid_t children[CHILDREN];
    start_children(memory, children);
    for (size_t i = 0; i < CHILDREN; i++) {
        await_test();
        memset(memory + i * PIECE_BYTES, 2, PIECE_BYTES);
    }
    await_test();
}
