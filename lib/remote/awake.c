#include "remote/awake.h"

#include <signal.h>

enum { PERIOD_NS = 500000000 };

/* A timer does not fire again until its last signal has been taken by a handler. */
static void take(int signal) {
    (void)signal;
}

struct awake awake_begin(void) {
    struct sigaction action = {.sa_handler = take, .sa_flags = SA_RESTART};
    sigaction(SIGCONT, &action, NULL);
    sigaddset(&action.sa_mask, SIGCONT);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);

    struct awake awake = {0};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    awake.has_timer = !timer_create(CLOCK_MONOTONIC, &event, &awake.timer);
    if (awake.has_timer)
        timer_settime(awake.timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}}, NULL);
    return awake;
}

void awake_end(struct awake *awake) {
    if (awake->has_timer)
        timer_delete(awake->timer);
    awake->has_timer = false;
}
