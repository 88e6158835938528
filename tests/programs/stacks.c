/* Threads, signals and unusual stacks. */
#include "cases.h"

#include <alloca.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <ucontext.h>

static pthread_key_t key;

static void on_thread_end(void *block) {
    free(block);
    free(during(16));
    after(1);
}

static void *short_life(void *unused) {
    pthread_setspecific(key, before(32));
    return unused;
}

CASE(short_threads) {
    pthread_key_create(&key, on_thread_end);
    for (int i = 0; i < 100000; i++) {
        pthread_join(start_thread(short_life, NULL), NULL);
        if (i == 5000 || i == 99999)
            await_test();
    }
}

static pthread_barrier_t barrier;

static void *meet(void *unused) {
    during(10);
    pthread_barrier_wait(&barrier);
    return unused;
}

CASE(many_small_threads) {
    enum { THREADS = 2000 };
    static pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK(!pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], &small, meet, NULL));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

#ifdef __GLIBC__ /* musl has no makecontext */
static void coroutine(void) {
    during(11);
}

CASE(coroutines) {
    for (size_t i = 1; i <= 50; i++) {
        size_t bytes = 65536 + i * 4096;
        ucontext_t outer, inner;
        getcontext(&inner);
        inner.uc_stack = (stack_t){
            .ss_sp = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            .ss_size = bytes};
        inner.uc_link = &outer;
        makecontext(&inner, coroutine, 0);
        swapcontext(&outer, &inner);
        munmap(inner.uc_stack.ss_sp, bytes);
        after(1);
    }
}
#endif

static jmp_buf landing;

OWN_FRAME static void *jump_out(size_t size) {
    during(size);
    longjmp(landing, 1);
}

OWN_FRAME static void *with_alloca(size_t size) {
    keep(alloca(size * 16));
    return keep(during(1));
}

OWN_FRAME static void *realigned(size_t size) {
    _Alignas(128) char aligned[128];
    keep(aligned);
    keep(alloca(size));
    return keep(with_alloca(size));
}

static void clean_up(void *unused) {
    keep(unused);
    after(5);
}

static void *await_cancel(void *unused) {
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_cleanup_push(clean_up, NULL);
    pthread_barrier_wait(&barrier);
    pause();
    pthread_cleanup_pop(0);
    return unused;
}

CASE(odd_frames) {
    static uint64_t seed = 1;
    for (volatile int i = 0; i < 1000; i++) {
        branch(next_random(&seed) % 4, next_random(&seed), realigned, 1 + next_random(&seed) % 9);
        branch(next_random(&seed) % 4, next_random(&seed), with_alloca, 1 + next_random(&seed) % 9);
        if (!setjmp(landing))
            branch(next_random(&seed) % 4, next_random(&seed), jump_out, 1);
    }
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start_thread(await_cancel, NULL);
    pthread_barrier_wait(&barrier);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
}

CASE(deep_recursion) {
    branch(20000, 0, during, 77);
    branch(3, 0, after, 5);
}

#ifdef __GLIBC__ /* musl has no backtrace */
#include <execinfo.h>

void __register_frame(void *table); /* NOLINT(bugprone-reserved-identifier) */

CASE(generated_code) {
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, 1; blr x1; ldp x29, x30, [sp], 16; ret */
    static const uint32_t code[] = {0xa9bf7bfd, 0xd280003d, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push %rbp; mov $1,%ebp; call *%rsi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0xbd, 1, 0, 0, 0, 0xff, 0xd6, 0x5d, 0xc3};
#endif
    /* One CIE, one FDE that has room for the code's start and length, and the end. */
    static uint32_t table[] = {12, 0, 0x78010001, 16, 20, 20, 0, 0, sizeof code, 0, 0};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(table + 6, &page, sizeof page);
    __register_frame(table);
    /* libgcc sorts the table at its first lookup, and so allocates under its own lock. */
    void *frames[4];
    CHECK(backtrace(frames, 4) > 1);
    __builtin___clear_cache(memcpy(page, code, sizeof code), (char *)page + sizeof code);
    ((void (*)(size_t, void *(*)(size_t)))page)(123, during);
}
#endif

static volatile sig_atomic_t handled;

static void count_signal(int signal) {
    handled += signal == SIGUSR1;
}

CASE(own_handler) {
    struct sigaction old, action = {.sa_handler = count_signal, .sa_flags = (int)SA_RESETHAND};
    CHECK(!sigaction(SIGUSR1, &action, &old) && old.sa_handler == SIG_DFL);
    before(1);
    raise(SIGUSR1);
    CHECK(handled == 1 && signal(SIGUSR1, count_signal) == SIG_DFL);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child)
        _exit(signal(SIGUSR1, SIG_DFL) != count_signal); /* NOLINT(clang-analyzer-unix.Vfork) */
    await_success(child);
    before(1);
    raise(SIGUSR1);
    CHECK(handled == 2 && signal(SIGUSR1, SIG_IGN) == count_signal);
    before(1);
    raise(SIGUSR1);
    CHECK(handled == 2 && !sigaction(SIGUSR1, NULL, &old) && old.sa_handler == SIG_IGN);
    execl("/proc/self/exe", "next", "still_ignored", (char *)NULL);
}

static volatile sig_atomic_t wakeups;

static void wake(int signal) {
    wakeups += signal == SIGUSR1;
}

/* From itself, or from a worker that then lives on. */
static void send_storm(int from_worker) {
    pid_t target = getpid();
    int done[2];
    CHECK(!pipe(done));
    if (!from_worker || !fork()) {
        for (int i = 0; i < 1000; i++) {
            kill(target, SIGUSR1);
            usleep(1000);
        }
        CHECK(write(done[1], "", 1) == 1);
        if (from_worker)
            _exit((int)sleep(2));
    }
    CHECK(read(done[0], done, 1) == 1);
}

CASE(signals_itself) {
    signal(SIGUSR1, wake);
    send_storm(0);
    CHECK(wakeups == 1000);
    before(5);
    await_test();
    CHECK(wakeups == 1001);
    during(7);
    send_storm(1);
    after(999);
    raise(SIGUSR1);
    await_test();
}

#ifdef __GLIBC__
CASE(ignores_across_execveat) {
    signal(SIGUSR1, SIG_IGN);
    CHECK(!execveat(AT_FDCWD, "/proc/self/exe", (char *[]){"next", "still_ignored", NULL}, environ,
                    0));
}
#endif

CASE(still_ignored) {
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}

CASE(blocked_signal) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGUSR1);
    sigprocmask(SIG_BLOCK, &only, NULL);
    say("ready\n");
    struct signalfd_siginfo info;
    int signal;
    if (!strcmp(arguments[0], "sigwait"))
        CHECK(!sigwait(&only, &signal) && signal == SIGUSR1);
    else
        CHECK(read(signalfd(-1, &only, 0), &info, sizeof info) > 0 && info.ssi_signo == SIGUSR1);
}

static void *churn_for_ever(void *unused) {
    for (;;)
        churn(1000);
    return unused;
}

CASE(busy) {
    start_thread(churn_for_ever, NULL);
    await_test();
    after(999);
    await_test();
}

#ifdef __x86_64__
/* Its first instruction follows the last of a function with a frame, as happens without padding. */
__asm__(".text\n"
        "neighbour: .cfi_startproc\n .cfi_def_cfa_offset 64\n ret\n .cfi_endproc\n"
        "planted: .cfi_startproc\n xor %edi, %edi\n call exit@PLT\n .cfi_endproc\n");
void planted(void);

static void coroutine_body(void) {
    during(10);
}

CASE(hand_made_coroutine) {
    enum { PAGE = 4096, STACK = 64 * PAGE };
    char *stack =
        mmap(NULL, STACK + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(stack + STACK, PAGE, PROT_NONE));
    void **top = (void **)(stack + STACK);
    *--top = planted;
    *--top = coroutine_body;
    __asm__ volatile("mov %0, %%rsp; ret" : : "r"(top) : "memory");
}
#elif defined(__aarch64__)
__asm__(
    ".text\n"
    "neighbour: .cfi_startproc\n .cfi_def_cfa_offset 64\n .cfi_offset 30, -8\n ret\n .cfi_endproc\n"
    ".globl planted\n planted: .cfi_startproc\n mov x0, 0\n bl exit\n .cfi_endproc\n");
void planted(void);

static void coroutine_body(void) {
    during(10);
}

CASE(hand_made_coroutine) {
    size_t page = (size_t)getpagesize(), bytes = 64 * page;
    char *stack =
        mmap(NULL, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(stack + bytes, page, PROT_NONE));
    __asm__ volatile("mov sp, %0; mov x30, %1; mov x16, %2; br x16"
                     :
                     : "r"(stack + bytes), "r"(planted), "r"(coroutine_body)
                     : "x16", "x30", "memory");
}
#endif
