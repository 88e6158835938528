/* Handlers of exits and forks. */
#include "preload/hooks/real.h"
#include "preload/loader/dynamic.h"
#include "preload/process/fork.h"
#include "preload/unwind/walker.h"

#pragma weak on_exit

static const void *libc_exit;
static int (*next_register)(void (*)(void), void (*)(void), void (*)(void), void *);

void libc_resolve(void) {
    struct dynamic_tables libc;
    if (dynamic_tables_at(libc_address(), &libc))
        libc_exit = dynamic_function(&libc, "exit");
    next_register = real_lookup("__register_atfork");
}

static void await_files(int status, void *unused) {
    (void)unused;
    __builtin_unwind_init(); /* saves the callers' registers here */
    struct caller_state caller;
    bool is_known = walker_find_caller_of(libc_exit, &caller);
    shim_report_exit(status & 0xff, is_known ? &caller : NULL);
    atomic_signal_fence(memory_order_seq_cst); /* no tail call */
}

/* Registered at load, it runs after every destructor. */
void libc_watch_exit(void) {
    on_exit(await_files, NULL);
}

void libc_register_fork_handlers(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    if (!next_register)
        next_register = real_lookup("__register_atfork");
    next_register(before, parent, child, NULL);
}

void libc_forget_inherited_mutex(pthread_mutex_t *mutex) {
    (void)mutex; /* a child starts with an empty list */
}

/* Allocators call this as they set themselves up, so it must not start the shim. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): libc's name */
EXPORT int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                             void *module) {
    fork_start();
    return next_register(before, parent, child, module);
}
