/* Allocates while the frames of its callers are overwritten. Its argument is a seed. */
#include "cases.h"

#include <ucontext.h>

enum { ROUNDS = 20000, DEPTH = 12, WORDS = 48 };

static uint64_t seed;
static uintptr_t stale[64]; /* return addresses that were real once */
static unsigned stale_count;

static uintptr_t garbage(uintptr_t near) {
    switch (next_random(&seed) % 7) {
    case 0:
        return (uintptr_t)next_random(&seed) << 32 | next_random(&seed);
    case 1:
        return near + (next_random(&seed) % (1 << 24) & -8);
    case 2:
        return near + next_random(&seed) % 512;
    case 3:
        return (uintptr_t)stale;
    default:
        return stale[next_random(&seed) % stale_count];
    }
}

static void note_return(void *address) {
    if (stale_count < sizeof stale / sizeof *stale)
        stale[stale_count++] = (uintptr_t)address;
}

OWN_FRAME static void note_caller(void) {
    note_return(__builtin_return_address(0));
}

OWN_FRAME static void with_a_large_frame(void) {
    char room[200000];
    note_caller();
    keep(room);
}

static void note_restorer(int signal) {
    (void)signal;
    note_return(__builtin_return_address(0));
}

OWN_FRAME static void *allocate_under_damage(size_t size) {
    /* On aarch64 a frame's own variables lie above its record, so they are kept elsewhere. */
    static uintptr_t saved[WORDS], *slots;
    slots = __builtin_frame_address(0);
    note_return(__builtin_return_address(0));
    memcpy(saved, keep(slots), sizeof saved);
    for (int left = 6; left; left--)
        slots[next_random(&seed) % WORDS] = garbage((uintptr_t)slots);
    void *block = during(size);
    memcpy(keep(slots), saved, sizeof saved);
    return keep(block);
}

OWN_FRAME static void *with_room_above(size_t size) {
    uintptr_t room[WORDS / 4] = {0};
    return keep(
        branch(DEPTH, next_random(&seed), allocate_under_damage, size + *(uintptr_t *)keep(room)));
}

static void *run(void *unused) {
    for (int i = 0; i < ROUNDS; i++)
        branch(DEPTH, 0, with_room_above, 10);
    return unused;
}

static void run_as_coroutine(void) {
    run(NULL);
}

static void prepare(void) {
    seed = strtoul(arguments[0], NULL, 10);
    with_a_large_frame();
    signal(SIGALRM, note_restorer);
    raise(SIGALRM);
}

CASE(on_the_first_stack) {
    prepare();
    run(NULL);
}

CASE(on_a_threads_stack) {
    prepare();
    pthread_join(start_thread(run, NULL), NULL);
}

#ifdef __GLIBC__ /* musl has no makecontext */
/* Nothing can be read above this stack. */
CASE(on_a_coroutines_stack) {
    enum { STACK_BYTES = 64 << 10, GUARD_BYTES = 32 << 20 };
    static ucontext_t outer, inner;
    prepare();
    char *stack =
        mmap(NULL, STACK_BYTES + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE) && !getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    inner.uc_link = &outer;
    makecontext(&inner, run_as_coroutine, 0);
    CHECK(!swapcontext(&outer, &inner));
}

static char *neighbour;

OWN_FRAME static void allocate_with_a_wild_frame_pointer(void) {
    void *volatile *slots = __builtin_frame_address(0), *saved = slots[0];
    slots[0] = neighbour;
    during(10);
    slots[0] = saved;
}

static void outlive_the_neighbour(void) {
    keep(__builtin_frame_address(0));
    for (volatile int i = 0; i < 2; i++) {
        allocate_with_a_wild_frame_pointer();
        munmap(neighbour, 4096);
    }
}

/* The first walk strays into a page that is gone by the second. */
CASE(beside_memory_that_goes) {
    enum { STACK_BYTES = 64 << 10 };
    static ucontext_t outer, inner;
    char *stack =
        mmap(NULL, STACK_BYTES + 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    neighbour = stack + STACK_BYTES + 4096;
    CHECK(!getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    inner.uc_link = &outer;
    makecontext(&inner, outlive_the_neighbour, 0);
    CHECK(!swapcontext(&outer, &inner));
}
#endif
