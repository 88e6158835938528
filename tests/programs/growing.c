/* Leaks steadily until it is ended; in as many workers as WORKERS says, if that is set. With an
 * argument it says when it is ready. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

struct entry {
    struct entry *next;
    char text[1000];
} * history;

__attribute__((noinline)) static void remember(void) {
    struct entry *entry = calloc(1, sizeof *entry); /* the leak */
    entry->next = history;
    history = entry;
}

int main(int argc, char **argv) {
    (void)argv;
    const char *workers = getenv("WORKERS");
    for (long left = workers ? strtol(workers, NULL, 10) : 0; left && fork();)
        if (!--left)
            pause();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int i = 0; i < 100; i++)
        remember();
    if (argc > 1)
        dprintf(STDOUT_FILENO, "ready\n");
    for (;; usleep(5000))
        remember();
}
