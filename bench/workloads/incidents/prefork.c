/* Six workers inherit 20 MB. All leak in log_request, and worker 3 also in tenant_load. cache_put
 * levels. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define NI __attribute__((noinline))
struct n {
    struct n *next;
    char d[];
};
struct n *logs, *tenants, *cfg;
void *lru[2000];
volatile int stop;
NI void load_config(void) {
    for (int i = 0; i < 2000; i++) {
        struct n *p = malloc(10000);
        memset(p, 1, 10000);
        p->next = cfg;
        cfg = p;
    }
}
NI void log_request(void) {
    struct n *p = malloc(600);
    memset(p, 1, 600);
    p->next = logs;
    logs = p;
}
NI void tenant_load(void) {
    struct n *p = malloc(2000);
    memset(p, 1, 2000);
    p->next = tenants;
    tenants = p;
}
NI void cache_put(long i) {
    free(lru[i % 2000]);
    lru[i % 2000] = malloc(4000);
    memset(lru[i % 2000], 1, 4000);
}
NI void worker(int id) {
    time_t t = time(0);
    for (long i = 0; !stop; i++) {
        log_request();
        cache_put(i);
        if (id == 3)
            tenant_load();
        usleep(20000);
        if (id == 5 && time(0) - t > 45)
            break;
    }
    exit(0);
}
void h(int s) {
    stop = 1;
}
int main() {
    struct sigaction sa = {.sa_handler = h};
    sigaction(SIGTERM, &sa, 0);
    load_config();
    pid_t w[6];
    for (int i = 0; i < 6; i++)
        if (!(w[i] = fork()))
            worker(i);
        else
            printf("worker %d pid %d\n", i, w[i]), fflush(stdout);
    while (!stop) {
        pid_t p = wait(0);
        for (int i = 0; i < 6 && !stop; i++)
            if (w[i] == p) {
                if (!(w[i] = fork()))
                    worker(i);
                printf("worker %d pid %d\n", i, w[i]);
                fflush(stdout);
            }
    }
    for (int i = 0; i < 6; i++)
        kill(w[i], SIGTERM);
    while (wait(0) > 0)
        ;
}
