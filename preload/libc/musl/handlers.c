/* Handlers of exits and forks. musl tells no handler the status of an exit, and runs destructors
 * after them all. So hooks note the status, and the shim's own destructor, which runs last, reports
 * it. */
#include "preload/hooks/real.h"
#include "preload/libc/libc.h"
#include "preload/process/fork.h"
#include "preload/unwind/walker.h"

typedef int main_function(int, char **, char **);

static main_function *program_main;
static void (*next_exit)(int) __attribute__((noreturn));
static __typeof__(pthread_atfork) *next_register;
static bool is_watched;

/* Of the thread that is exiting. */
static struct {
    int status;
    bool has_caller;
    struct caller_state caller;
} ending = {.status = EXIT_STATUS_UNKNOWN};

void libc_resolve(void) {
    next_exit = real_lookup("exit");
    next_register = real_lookup("pthread_atfork");
}

void libc_watch_exit(void) {
    is_watched = true;
}

static NOINLINE void note_and_exit(int status) {
    shim_start();
    ending.status = status & 0xff;
    ending.has_caller = walker_find_caller_of(note_and_exit, &ending.caller);
    next_exit(status);
}
EXPORT void exit(int status) __attribute__((alias("note_and_exit")));

static int run_main(int count, char **arguments, char **variables) {
    note_and_exit(program_main(count, arguments, variables));
    return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libc's name */
EXPORT int __libc_start_main(main_function *main, int count, char **arguments, void *init,
                             void *fini, void *loader_fini, void *stack_end) {
    __typeof__(__libc_start_main) *next = dlsym(RTLD_NEXT, "__libc_start_main");
    program_main = main;
    return next(run_main, count, arguments, init, fini, loader_fini, stack_end);
}

__attribute__((destructor)) static void await_files(void) {
    __builtin_unwind_init(); /* saves the callers' registers here */
    if (is_watched)
        shim_report_exit(ending.status, ending.has_caller ? &ending.caller : NULL);
    atomic_signal_fence(memory_order_seq_cst); /* no tail call */
}

void libc_register_fork_handlers(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    if (!next_register)
        next_register = real_lookup("pthread_atfork");
    next_register(before, parent, child);
}

/* Allocators call this as they set themselves up, so it must not start the shim. */
EXPORT int pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    fork_start();
    return next_register(before, parent, child);
}
