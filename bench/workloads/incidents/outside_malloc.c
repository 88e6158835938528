/* outside_malloc MODE [wait]: memory that malloc's figures miss or overstate. It takes two
 * snapshots, unless it waits.
 * raw       ring_new maps through syscall
 * reserve   load_table fills a mapping, beside a larger one that is never touched
 * calloc    real_cache fills its blocks, beside a larger one that is never touched
 * threads   spawn_job never joins its threads
 * memfd     frames keeps memfds open
 * mapped    frames keeps memfds mapped */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#define NI __attribute__((noinline))
#define ANON(n, f) mmap(0, n, 3, MAP_PRIVATE | MAP_ANONYMOUS | f, -1, 0)
void *keep[20000];
int nk;
static char buf[5 << 20];
NI void ring_new(void) {
    memset((void *)syscall(SYS_mmap, 0, 50 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
           50 << 20);
}
NI void reserve_arena(void) {
    *(char *)ANON(2UL << 30, MAP_NORESERVE) = 1;
}
NI void load_table(void) {
    memset(ANON(40 << 20, 0), 1, 40 << 20);
}
NI void big_table(void) {
    keep[nk++] = calloc(1, 400 << 20);
}
NI void real_cache(void) {
    for (int i = 0; i < 5000; i++)
        memset(keep[nk++] = malloc(4000), 1, 4000);
}
NI void *job(void *a) {
    return 0;
}
NI void spawn_job(void) {
    for (int i = 0; i < 1000; i++) {
        pthread_t t;
        pthread_create(&t, 0, job, 0);
        usleep(200);
    }
}
NI void frames(int map) {
    for (int i = 0; i < 10; i++) {
        int fd = memfd_create("frame", 0);
        if (write(fd, buf, sizeof buf) < 0)
            abort();
        if (map) {
            memset(mmap(0, sizeof buf, 3, MAP_SHARED, fd, 0), 1, sizeof buf);
            close(fd);
        }
    }
}
int main(int c, char **v) {
    keep[nk++] = malloc(100);
    for (int i = 0; i < 2; i++) {
        if (!strcmp(v[1], "raw"))
            ring_new();
        if (!strcmp(v[1], "reserve")) {
            reserve_arena();
            load_table();
        }
        if (!strcmp(v[1], "calloc")) {
            big_table();
            real_cache();
        }
        if (!strcmp(v[1], "threads"))
            spawn_job();
        if (!strcmp(v[1], "memfd"))
            frames(0);
        if (!strcmp(v[1], "mapped"))
            frames(1);
        if (c < 3) {
            raise(SIGUSR1);
            sleep(1);
        }
    }
    if (c > 2)
        sleep(60);
}
