#include "preload/process/signals.h"

#include "preload/hooks/real.h"
#include "preload/shim.h"
#include "protocol/order.h"

static struct {
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    sighandler_t (*signal)(int, sighandler_t);
    sighandler_t (*sysv_signal)(int, sighandler_t);
    sighandler_t (*sigset)(int, sighandler_t);
    int (*sigignore)(int);
    int (*siginterrupt)(int, int);
} next;

static int taken_signal;
static struct sigaction wanted;       /* what the program last set */
static _Atomic(sighandler_t) handler; /* its handler, which ours may reset */
static bool interrupts;               /* as set by siginterrupt */
static _Atomic bool came_early;       /* when the process had no block yet */

static bool is_function(sighandler_t disposition) {
    return disposition != SIG_DFL && disposition != SIG_IGN;
}

static int32_t sender_of(const siginfo_t *info) {
    if (!is_function(handler) || !info ||
        (info->si_code != SI_USER && info->si_code != SI_TKILL && info->si_code != SI_QUEUE) ||
        info->si_pid <= 0)
        return SENDER_OUTSIDE;
    return info->si_pid == shim.pid ? SENDER_SELF : info->si_pid;
}

/* Stores the sender in a free slot, and returns which. If none is free, signals share the last. */
static size_t take_slot(struct process_block *block, int32_t sender) {
    for (size_t slot = 0; slot < SIGNAL_SLOTS; slot++) {
        int32_t nobody = 0;
        if (atomic_compare_exchange_strong(&block->senders[slot], &nobody, sender))
            return slot;
    }
    size_t last = SIGNAL_SLOTS - 1;
    if (block->senders[last] != sender)
        block->senders[last] = SENDER_OUTSIDE;
    return last;
}

static void post_signal(struct process_block *block, int32_t sender) {
    uint64_t stamp = order_stamp(block, shim.cpu_clock);
    size_t slot = take_slot(block, sender);
    block->signal_stamps[slot] = stamp;
    block->signal_count++;
    process_block_ring_doorbell(block);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    int saved = errno;
    if (shim.phase == SHIM_TRACING && *shim.generation)
        post_signal(shim.block, sender_of(info));
    else
        came_early = true;
    errno = saved;
    struct sigaction action = {.sa_handler = handler};
    if (!is_function(action.sa_handler))
        return;
    if (wanted.sa_flags & SA_RESETHAND)
        handler = SIG_DFL;
    action.sa_sigaction(signal, info, context); /* a plain handler ignores the other two */
}

static int install(const struct sigaction *action) {
    struct sigaction ours = {.sa_flags = SA_RESTART};
    if (is_function(action->sa_handler))
        ours = *action;
    ours.sa_flags = (int)(((unsigned)ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
    ours.sa_sigaction = on_signal;
    return next.sigaction(taken_signal, &ours, NULL);
}

void signals_resolve(void) {
    next.sigaction = real_lookup("sigaction");
    next.signal = real_lookup("signal");
    next.sysv_signal = real_lookup("sysv_signal");
    next.sigset = real_lookup("sigset");
    next.sigignore = real_lookup("sigignore");
    next.siginterrupt = real_lookup("siginterrupt");
}

void signals_start(void) {
    if (taken_signal != shim.settings.signal)
        signals_stop();
    struct sigaction now;
    if (!shim.settings.signal || next.sigaction(shim.settings.signal, NULL, &now))
        return;
    came_early = false;
    taken_signal = shim.settings.signal;
    /* A forked child that was left untraced still has ours, which must not come to call itself. */
    if (now.sa_sigaction == on_signal)
        return;
    wanted = now;
    handler = wanted.sa_handler;
    install(&wanted);
}

void signals_post_early(void) {
    if (atomic_exchange(&came_early, false))
        post_signal(shim.block, SENDER_OUTSIDE);
}

void signals_stop(void) {
    int signal = taken_signal;
    taken_signal = 0;
    wanted.sa_handler = handler;
    if (signal)
        next.sigaction(signal, &wanted, NULL);
}

/* A vfork child shares our memory but has dispositions of its own. */
static bool is_vfork_child(void) {
    return shim.phase != SHIM_OFF && *shim.generation && getpid() != shim.pid;
}

bool signals_is_handled(void) {
    return taken_signal && is_function(handler);
}

bool signals_is_ignored(void) {
    return taken_signal && handler == SIG_IGN;
}

void signals_before_exec(void) {
    struct sigaction now;
    if (signals_is_ignored() && !next.sigaction(taken_signal, NULL, &now) &&
        now.sa_sigaction == on_signal)
        next.sigaction(taken_signal, &wanted, NULL);
}

void signals_after_exec(void) {
    int saved = errno;
    if (signals_is_ignored() && !is_vfork_child())
        install(&wanted);
    errno = saved;
}

static bool is_taken(int signal) {
    shim_start();
    return taken_signal && signal == taken_signal;
}

static int change(const struct sigaction *action, struct sigaction *old) {
    struct sigaction before = wanted;
    before.sa_handler = handler;
    if (action && is_vfork_child()) {
        if (next.sigaction(taken_signal, action, NULL))
            return -1;
    } else if (action) {
        wanted = *action;
        handler = action->sa_handler;
        if (install(action))
            return -1;
    }
    if (old)
        *old = before;
    return 0;
}

static sighandler_t change_handler(sighandler_t function, int flags) {
    struct sigaction action = {.sa_handler = function, .sa_flags = flags};
    if (!(flags & SA_NODEFER))
        sigaddset(&action.sa_mask, taken_signal);
    struct sigaction old;
    if (change(&action, &old))
        return SIG_ERR;
    return old.sa_handler;
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    if (!is_taken(signal))
        return next.sigaction(signal, action, old);
    return change(action, old);
}

EXPORT sighandler_t signal(int signal, sighandler_t function) {
    if (!is_taken(signal) || function == SIG_ERR)
        return next.signal(signal, function);
    return change_handler(function, interrupts ? 0 : SA_RESTART);
}

EXPORT sighandler_t sysv_signal(int signal, sighandler_t function) {
    if (!is_taken(signal) || function == SIG_ERR)
        return next.sysv_signal(signal, function);
    return change_handler(function, (int)(SA_RESETHAND | SA_NODEFER));
}

#define ALIAS(name, target)                                                                        \
    EXPORT sighandler_t name(int, sighandler_t)                                                    \
    __THROW __attribute__((alias(target)))
ALIAS(bsd_signal, "signal");
ALIAS(ssignal, "signal");
ALIAS(__sysv_signal, "sysv_signal"); /* what signal means in strict ISO C */

EXPORT sighandler_t sigset(int signal, sighandler_t function) {
    if (!is_taken(signal))
        return next.sigset(signal, function);
    sighandler_t before;
    if (function == SIG_HOLD)
        before = handler;
    else
        before = change_handler(function, 0);
    sigset_t only, blocked;
    sigemptyset(&only);
    sigaddset(&only, signal);
    sigprocmask(function == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &only, &blocked);
    return sigismember(&blocked, signal) ? SIG_HOLD : before;
}

EXPORT int sigignore(int signal) {
    if (!is_taken(signal))
        return next.sigignore(signal);
    if (change_handler(SIG_IGN, 0) == SIG_ERR)
        return -1;
    return 0;
}

EXPORT int siginterrupt(int signal, int on) {
    if (!is_taken(signal))
        return next.siginterrupt(signal, on);
    struct sigaction action = {0};
    change(NULL, &action);
    interrupts = on;
    if (on)
        action.sa_flags &= ~SA_RESTART;
    else
        action.sa_flags |= SA_RESTART;
    return change(&action, NULL);
}
