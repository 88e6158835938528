#include "base/cores.h"

#include "base/proc.h"

#include <sched.h>
#include <stdbool.h>

/* We inherit a service's seccomp filter, and systemd's `~@resources` kills for the call. */
static bool may_choose_cores(void) {
    static _Atomic enum { NOT_KNOWN, MAY, MAY_NOT } answer; /* every thread finds the same */
    if (answer == NOT_KNOWN)
        answer = proc_status_number(PROC_SELF, "Seccomp", 10) ? MAY_NOT : MAY;
    return answer == MAY;
}

/* Gives the cores that the thread had until now. */
static bool give_up(int core, cpu_set_t *allowed) {
    if (core < 0 || core >= CPU_SETSIZE || !may_choose_cores() ||
        sched_getaffinity(0, sizeof *allowed, allowed))
        return false;
    cpu_set_t others = *allowed;
    CPU_CLR(core, &others);
    return CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others);
}

void cores_leave(int core) {
    cpu_set_t allowed;
    if (core == sched_getcpu() && give_up(core, &allowed))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void cores_avoid(int core) {
    give_up(core, &(cpu_set_t){0});
}
