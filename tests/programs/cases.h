/* cases.h: a test program is a set of named cases; its first argument picks one. */
#pragma once
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, unused))
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static char **arguments; /* those after the case's name */

static inline void fail(int line, const char *text) {
    dprintf(STDERR_FILENO, "line %d: %s (errno %d)\n", line, text, errno);
    _exit(99);
}

static struct named_case {
    const char *name;
    void (*run)(void);
} cases[64];
static size_t case_count;

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        cases[case_count++] = (struct named_case){#name, name};                                    \
    }                                                                                              \
    OWN_FRAME static void name(void)

/* Stops the compiler from dropping the block or making the call a jump. */
static inline void *keep(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

#define ALLOCATOR(name)                                                                            \
    OWN_FRAME static void *name(size_t size) {                                                     \
        return keep(malloc(size));                                                                 \
    }
ALLOCATOR(before)
ALLOCATOR(during)
ALLOCATOR(after)

static inline void say(const char *line) {
    CHECK(write(STDOUT_FILENO, line, strlen(line)) >= 0);
}

/* Lets the test act, and goes on when it sends a line. */
static inline void await_test(void) {
    say("ready\n");
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
}

static inline void churn(long count) {
    while (count--)
        free(during(24));
}

static inline void await_success(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && !status);
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, function, argument));
    return thread;
}

static inline void *allocate_in_thread(void *unused) {
    during(30);
    return unused;
}

static inline uint32_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*seed >> 33);
}

/* Calls `leaf` from one of 2^depth different stacks. */
OWN_FRAME static void *branch(unsigned depth, unsigned bits, void *(*leaf)(size_t), size_t size) {
    if (!depth)
        return keep(leaf(size));
    if (bits & 1)
        return (char *)keep((char *)branch(depth - 1, bits >> 1, leaf, size) + 1) - 1;
    return keep(branch(depth - 1, bits >> 1, leaf, size));
}

int main(int argc, char **argv) {
    void (*chosen)(void) = NULL;
    for (size_t i = 0; argc > 1 && i < case_count; i++)
        if (!strcmp(argv[1], cases[i].name))
            chosen = cases[i].run;
    CHECK(chosen);
    arguments = argv + 2;
    chosen();
    return 0;
}
