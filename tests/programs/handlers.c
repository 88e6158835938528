/* Signal handlers that run in the middle of a hook. */
#include "cases.h"

#include <setjmp.h>
#include <sys/time.h>

static volatile sig_atomic_t handled;

static char *volatile handlers_frame;

static void note_frame(int signal) {
    (void)signal;
    handlers_frame = __builtin_frame_address(0);
}

static size_t kernel_frame_bytes(void) {
    signal(SIGALRM, note_frame);
    raise(SIGALRM);
    return (size_t)((char *)__builtin_frame_address(0) - handlers_frame);
}

static void every_200_us(void (*handler)(int)) {
    /* ALTERNATE is how much it has beyond the kernel's own frame. A guard page is below it. */
    const char *room = getenv("ALTERNATE");
    size_t page = (size_t)getpagesize(),
           bytes = room ? kernel_frame_bytes() + strtoul(room, NULL, 10) : 0;
    char *guard =
        mmap(NULL, page + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(guard, page, PROT_NONE));
    CHECK(!bytes || !sigaltstack(&(stack_t){.ss_sp = guard + page, .ss_size = bytes}, NULL));
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_ONSTACK},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
}

/* Both sizes come from the thread cache, the one part of glibc's malloc that bears interruption. */
static void allocate(int signal) {
    (void)signal;
    free(after(500));
    handled++;
}

CASE(timer) {
    free(before(500));
    churn(1);
    long rounds = 1;
    every_200_us(allocate);
    for (; handled < 1000; rounds++)
        churn(1);
    signal(SIGALRM, SIG_IGN);
    dprintf(STDOUT_FILENO, "%ld %d\n", rounds, handled);
}

/* For layered.c, which raises the signal inside each call for a block of this size. */
enum { RAISING_SIZE = 4321 };

static void allocate_in_several_ways(int signal) {
    (void)signal;
    free(after(7));
    keep(strdup("123456789"));
    keep(realloc(calloc(1, 50), 100));
}

CASE(inside_the_allocator) {
    signal(SIGALRM, allocate_in_several_ways);
    keep(calloc(1, RAISING_SIZE));
    keep(realloc(before(1), RAISING_SIZE));
}

static sigjmp_buf way_out;

static void jump_out(int signal) {
    siglongjmp(way_out, signal);
}

CASE(jump_out_of_the_allocator) {
    signal(SIGALRM, jump_out);
    if (!sigsetjmp(way_out, 1))
        keep(calloc(1, RAISING_SIZE));
    for (unsigned depth = 0; depth < 10; depth++)
        branch(depth, 0, after, 100);
}

static volatile sig_atomic_t is_child;

static void fork_and_return(int signal) {
    (void)signal;
    int saved = errno;
    pid_t child = is_child ? -1 : _Fork();
    is_child = child <= 0;
    if (child > 0)
        await_success(child);
    handled++;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50}}, NULL);
    errno = saved;
}

/* Each child goes back into whatever the signal interrupted, and ends with one block. */
CASE(fork_anywhere) {
    churn(1);
    signal(SIGALRM, fork_and_return);
    raise(SIGALRM);
    while (!is_child && handled < strtol(arguments[0], NULL, 10))
        free(keep(calloc(1, 24)));
    signal(SIGALRM, SIG_IGN);
    if (is_child)
        after(1);
    _exit(0);
}
