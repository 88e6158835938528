/* Gets the snapshot signal when its collector has started, and the tracer in it has not finished
 * starting. The tracer calls prctl there, and -rdynamic makes that this one. */
#include <linux/prctl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static int was_signalled;

int prctl(int option, long a, long b, long c, long d);
int prctl(int option, long a, long b, long c, long d) {
    if (option == PR_SET_PTRACER)
        was_signalled = !kill(getpid(), SIGUSR1);
    return (int)syscall(SYS_prctl, option, a, b, c, d);
}

int main(void) {
    return !was_signalled;
}
