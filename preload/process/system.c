/* If the program ignores the snapshot signal, the kernel must be told so while a child starts, or
 * the child would not inherit that. libc's `system` starts one and waits for it in a single call,
 * and no snapshot could be asked for meanwhile. So in that case this does what POSIX says of
 * `system`, through the hook of posix_spawn. */
#include "preload/process/system.h"

#include "preload/hooks/real.h"
#include "preload/libc/libc.h"
#include "preload/process/signals.h"
#include "preload/process/wait.h"
#include "preload/shim.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>

static int (*next_system)(const char *);

/* Interrupts are ignored while any thread waits for a command. */
enum { INTERRUPT_COUNT = 2 };
static const int interrupts[INTERRUPT_COUNT] = {SIGINT, SIGQUIT};
static struct sigaction dispositions[INTERRUPT_COUNT];
static unsigned waiting_threads;
static _Atomic uint32_t lock;

void system_resolve(void) {
    next_system = real_lookup("system");
}

/* Returns the interrupts that the child must not ignore. */
static sigset_t ignore_interrupts(void) {
    sigset_t defaults;
    sigemptyset(&defaults);
    shim_lock(&lock);
    for (size_t i = 0; i < INTERRUPT_COUNT; i++) {
        if (!waiting_threads)
            sigaction(interrupts[i], &(struct sigaction){.sa_handler = SIG_IGN}, &dispositions[i]);
        if (dispositions[i].sa_handler != SIG_IGN)
            sigaddset(&defaults, interrupts[i]);
    }
    waiting_threads++;
    shim_unlock(&lock);
    return defaults;
}

static void restore_interrupts(void) {
    shim_lock(&lock);
    waiting_threads--;
    for (size_t i = 0; i < INTERRUPT_COUNT && !waiting_threads; i++)
        sigaction(interrupts[i], &dispositions[i], NULL);
    shim_unlock(&lock);
}

static void on_cancel(void *child) {
    kill(*(pid_t *)child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(*(pid_t *)child, NULL, 0));
    restore_interrupts();
}

static int await(pid_t child) {
    int status = -1;
    pthread_cleanup_push(on_cancel, &child);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    pthread_cleanup_pop(false);
    return status;
}

static int run(const char *command) {
    sigset_t defaults = ignore_interrupts();
    sigset_t only_child, mask;
    sigemptyset(&only_child);
    sigaddset(&only_child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &only_child, &mask);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &mask);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    pid_t child;
    int failure = posix_spawn(&child, "/bin/sh", NULL, &attributes,
                              (char *[]){"sh", "-c", "--", (char *)command, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    int status = W_EXITCODE(127, 0); /* as POSIX says of a shell that cannot be run */
    int cause = failure;
    if (!failure) {
        status = await(child);
        cause = errno;
    }
    restore_interrupts();
    sigprocmask(SIG_SETMASK, &mask, NULL);
    errno = cause;
    return status;
}

EXPORT int system(const char *command) {
    wait_reap_collectors();
    if (command && signals_is_ignored())
        return run(command);
    return next_system(command);
}
