/* Programs that a stop of their threads, or a call made on one, could harm. */
#include "cases.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/rseq.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

enum { NOT_SUPPORTED = 77, WAIT_MS = 1500 };

static void needs(int condition) {
    if (!condition)
        _exit(NOT_SUPPORTED);
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void wait_in_uring(struct timespec *time) {
    static int fd;
    if (!fd)
        needs((fd = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0})) > 0);
    struct io_uring_getevents_arg extended = {.ts = (uintptr_t)time};
    syscall(SYS_io_uring_enter, fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extended,
            sizeof extended);
}

static void wait_in_aio(long call, struct timespec *time) {
    static aio_context_t context;
    needs(context || !syscall(SYS_io_setup, 1, &context));
    syscall(call, context, 1L, 1L, &(struct io_event){0}, time, NULL);
}

static void wait_on_socket(long ms, int by_read) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    struct timeval time = {ms / 1000, ms % 1000 * 1000};
    CHECK(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time));
    char byte;
    CHECK((by_read ? read(ends[0], &byte, 1) : recv(ends[0], &byte, 1, 0)) < 0);
    close(ends[0]);
    close(ends[1]);
}

static void wait_in(const char *call, long ms) {
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    sigset_t none;
    sigemptyset(&none);
    if (!strcmp(call, "epoll_wait"))
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, (int)ms);
    else if (!strcmp(call, "sigtimedwait"))
        sigtimedwait(&none, NULL, &time);
    else if (!strcmp(call, "io_uring"))
        wait_in_uring(&time);
    else if (!strcmp(call, "io_getevents"))
        wait_in_aio(SYS_io_getevents, &time);
    else if (!strcmp(call, "io_pgetevents"))
        wait_in_aio(SYS_io_pgetevents, &time);
    else if (!strcmp(call, "poll"))
        CHECK(!poll(NULL, 0, (int)ms));
    else if (!strcmp(call, "nanosleep"))
        CHECK(!nanosleep(&time, NULL));
    else
        wait_on_socket(ms, !strcmp(call, "read"));
}

/* As an event loop does, it asks again for the time that is left. */
CASE(waits_for_a_timer) {
    for (long end_ms = now_ms() + WAIT_MS, left; (left = end_ms - now_ms()) > 0;)
        wait_in(arguments[0], left);
}

CASE(waits_with_no_timer) {
    int fd = epoll_create1(0);
    CHECK(!epoll_ctl(fd, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){EPOLLIN}));
    say("ready\n");
    CHECK(epoll_wait(fd, &(struct epoll_event){0}, 1, -1) == 1);
}

static volatile long counter;
static volatile sig_atomic_t must_end;

/* Whether the sequence ran to its end. */
OWN_FRAME static int add_one(void) {
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
#ifdef __aarch64__
    __asm__ goto(
        ".pushsection .data\n.balign 32\n9: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
        "adrp x0, 9b\nadd x0, x0, :lo12:9b\nstr x0, %0\n"
        "1: ldr x0, %1\nmov x1, 2000\n3: subs x1, x1, 1\nb.ne 3b\nadd x0, x0, 1\nstr x0, %1\n"
        "2: b 5f\n.inst 0xd428bc00\n4: b %l[aborted]\n5:"
        :
        : "Q"(area->rseq_cs), "Q"(counter)
        : "x0", "x1", "memory", "cc"
        : aborted);
#else
    __asm__ goto(
        ".pushsection .data\n.balign 32\n9: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
        "lea 9b(%%rip), %%rax\nmov %%rax, %0\n"
        "1: mov %1, %%rax\nmov $2000, %%ecx\n3: dec %%ecx\njnz 3b\ninc %%rax\nmov %%rax, %1\n"
        "2: jmp 5f\n.long 0x53053053\n4: jmp %l[aborted]\n5:"
        :
        : "m"(area->rseq_cs), "m"(counter)
        : "rax", "rcx", "memory", "cc"
        : aborted);
#endif
    return 1;
aborted:
    return 0;
}

static void *add_until_told(void *unused) {
    (void)unused;
    long done = 0;
    while (!must_end)
        done += add_one();
    return (void *)done;
}

static void note_end(int signal) {
    must_end = signal;
}

/* Two threads on one processor add to a counter with no lock. */
CASE(counts_in_restartable_sequences) {
    needs(__rseq_size != 0);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    signal(SIGTERM, note_end);
    pthread_t other = start_thread(add_until_told, NULL);
    say("ready\n");
    void *mine = add_until_told(NULL), *theirs;
    pthread_join(other, &theirs);
    CHECK((long)mine + (long)theirs == counter);
}

static void *supply_pages(void *fd) {
    static char page[4096];
    for (struct uffd_msg fault; read((int)(long)fd, &fault, sizeof fault) > 0;)
        ioctl((int)(long)fd, UFFDIO_COPY,
              &(struct uffdio_copy){fault.arg.pagefault.address & -4096L, (long)page, sizeof page});
    return NULL;
}

/* One of its own threads fills its shared memory on demand. */
CASE(has_a_userfaultfd) {
    enum { BYTES = 1 << 20 };
    long fd = syscall(SYS_userfaultfd, O_CLOEXEC);
    void **memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register range = {{(long)memory, BYTES}, UFFDIO_REGISTER_MODE_MISSING};
    needs(fd >= 0 && !ioctl((int)fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}) &&
          !ioctl((int)fd, UFFDIO_REGISTER, &range));
    start_thread(supply_pages, (void *)fd);
    *memory = during(100);
    await_test();
    CHECK(!memory[BYTES / 16]);
}

static void *await_test_in_thread(void *unused) {
    await_test();
    return unused;
}

/* Its idle thread has a small stack at the top of a large mapping, which is otherwise data. */
CASE(has_a_stack_above_its_data) {
    enum { DATA_BYTES = 1 << 20, STACK_BYTES = 24 << 10 };
    char *data = mmap(NULL, DATA_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(data, 'x', DATA_BYTES);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstack(&attributes, data + DATA_BYTES, STACK_BYTES));
    pthread_t thread;
    CHECK(!pthread_create(&thread, &attributes, await_test_in_thread, NULL));
    while (pthread_tryjoin_np(thread, NULL)) /* in libc, and so seldom at a safe point */
        CHECK(!memchr(keep(data), 0, DATA_BYTES));
    for (int at = 0; at < DATA_BYTES; at++)
        CHECK(data[at] == 'x');
}

static void *end_at_once(void *unused) {
    return unused;
}

static void *start_short_threads(void *unused) {
    for (;;)
        pthread_join(start_thread(end_at_once, NULL), NULL);
    return unused;
}

void *kept_by_a_global;

CASE(has_short_threads) {
    kept_by_a_global = during(5000);
    for (int i = 0; i < 3; i++)
        start_thread(start_short_threads, NULL);
    await_test();
    _exit(0);
}

CASE(allocates_on_request) {
    await_test();
    kept_by_a_global = during(4321);
    await_test();
}
