/* Blocks that can be reached in unusual ways, and blocks that cannot. */
#include "cases.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

ALLOCATOR(reachable) /* NOLINT(clang-analyzer-optin.portability.UnixAPI): one is empty */
ALLOCATOR(lost)
ALLOCATOR(lost_too)

void *global;
static __thread void *volatile local;

static void *zeroed(void *block) {
    return memset(block, 0, malloc_usable_size(block));
}

/* Dead frames would otherwise keep pointers that a conservative scan must honour. */
OWN_FRAME static void wipe_stack(void) {
    char space[32768];
    explicit_bzero(space, sizeof space);
}

static void *hold_on_stack(void *barrier) {
    void *volatile mine = zeroed(reachable(64));
    local = zeroed(reachable(64));
    pthread_barrier_wait(barrier);
    struct epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    CHECK(!"the wait was cut short");
    return mine;
}

static void *lose_and_end(void *unused) {
    void *volatile mine = zeroed(lost(1000));
    return mine ? unused : NULL;
}

OWN_FRAME static void keep_some(void) {
    void **table = zeroed(reachable(1 << 20));
    global = (char *)table + 4000;
    table[100000] = zeroed(reachable(24));
    table[3] = reachable(0);
    local = zeroed(reachable(64));
    void **mapped = mmap(NULL, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapped[1 << 20] = zeroed(reachable(64));
    mprotect(mapped, 1 << 24, PROT_NONE);
    void **unseen = (void **)syscall(SYS_mmap, NULL, 4096, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *unseen = zeroed(reachable(64));
}

OWN_FRAME static void lose_some(void) {
    void **head = zeroed(lost(24));
    head[0] = zeroed(lost_too(200));
    *(void **)head[0] = zeroed(lost_too(300000));
    void **cycle = zeroed(lost(40));
    *cycle = zeroed(lost(40));
    *(void **)*cycle = cycle;
    void **freed = zeroed(during(2000));
    freed[100] = zeroed(lost(88)); /* only free space points to it */
    free(keep(freed));
}

CASE(kinds) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(hold_on_stack, &barrier);
    pthread_barrier_wait(&barrier);
    pthread_join(start_thread(lose_and_end, NULL), NULL);
    keep_some();
    lose_some();
    wipe_stack();
    await_test();
}

/* Each keeps its blocks only in an array that it moves all the time. */
static void *move_array(void *seed_value) {
    enum { COUNT = 16 };
    uint64_t seed = (uintptr_t)seed_value;
    void **array = reachable(COUNT * sizeof *array);
    for (int i = 0; i < COUNT; i++)
        array[i] = reachable(32);
    while (array) {
        array = realloc(array, COUNT * sizeof *array + next_random(&seed) % 200000);
        uint32_t at = next_random(&seed) % COUNT;
        free(array[at]);
        array[at] = reachable(32 + next_random(&seed) % 2000);
    }
    return NULL;
}

CASE(moving) {
    for (uintptr_t i = 0; i < 4; i++)
        start_thread(move_array, (void *)i);
    await_test();
}

static _Atomic long late_rounds;

static void *churn_for_ever(void *unused) {
    for (;; late_rounds++)
        churn(1000);
    return unused;
}

static ssize_t await_churn(void *cookie, const char *data, size_t size) {
    (void)cookie, (void)data;
    for (long end = late_rounds + 500; late_rounds < end;)
        usleep(1000);
    return (ssize_t)size;
}

/* Streams are flushed after all exit handlers, and this one takes a million events. */
CASE(exits_slowly) {
    static char buffer[64];
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = await_churn});
    CHECK(stream && !setvbuf(stream, buffer, _IOFBF, sizeof buffer) && putc('x', stream) != EOF);
    start_thread(churn_for_ever, NULL);
}

/* With stalling_realloc.c. */
CASE(moves_once) {
    void **array = reachable(16 * sizeof *array);
    for (int i = 0; i < 16; i++)
        array[i] = reachable(32);
    wipe_stack();
    global = realloc(array, 77777);
}

OWN_FRAME static void lose_deep_down(void) {
    volatile char room[3 << 20];
    for (size_t i = 0; i < sizeof room; i++)
        room[i] = 1;
    void *volatile block = lost(1000);
    (void)block;
}

static pthread_barrier_t all_have_lost;

static void *lose_and_stay(void *stays) {
    void *volatile held = stays ? reachable(64) : NULL;
    lose_deep_down();
    pthread_barrier_wait(&all_have_lost);
    while (stays)
        pause();
    return held;
}

/* With no guard between them, the stacks are one line of the maps file. */
CASE(thread_stacks) {
    pthread_t threads[8];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    if (arguments[0])
        pthread_attr_setguardsize(&attributes, 0);
    pthread_barrier_init(&all_have_lost, NULL, 9);
    for (uintptr_t i = 0; i < 8; i++)
        CHECK(!pthread_create(&threads[i], &attributes, lose_and_stay, (void *)(i % 2)));
    pthread_barrier_wait(&all_have_lost);
    for (int i = 0; i < 8; i += 2)
        pthread_join(threads[i], NULL);
    await_test();
}

CASE(shared_page) {
    size_t bytes = strtoul(arguments[0], NULL, 10);
    void **page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *page = reachable(1000);
    CHECK(!madvise(page, bytes, MADV_DONTNEED));
}

static void *ignore(void *argument) {
    if (*(char *)argument == 'e')
        pthread_exit(NULL);
    return *(char *)argument == 't' ? "text" : NULL;
}

static void *idle(void *argument) {
    (void)argument;
    pause();
    return NULL;
}

CASE(forks_beside_a_thread) {
    start_thread(idle, during(1000));
    pid_t child = fork();
    if (!child)
        return;
    await_success(child);
    _exit(0);
}

/* glibc keeps the threads' descriptors, and their arguments in them. */
CASE(thread_arguments) {
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        threads[i] = start_thread(ignore, memset(during(1000), "rret"[i], 1));
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

CASE(large) {
    for (int i = 0; i < 2000000; i++) {
        void **block = reachable(100);
        *block = global;
        global = block;
    }
    await_test();
    await_test();
}
