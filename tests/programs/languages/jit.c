/* jit MAP: calls malloc through generated code, with a frame pointer and with many wrong ones. The
 * perf map is written as MAP says. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

typedef void *generated(size_t size, void *(*function)(size_t), uintptr_t frame_pointer);
static generated *with_frame, *without_frame;
static void *volatile kept;

static void *misbehave(void *unused) {
    uintptr_t slots[64], top = (uintptr_t)pthread_self();
    srandom(1);
    for (int round = 0; round < 3000; round++) {
        for (int i = 0; i < 64; i++) {
            uintptr_t choices[] = {(uintptr_t)(slots + random() % 64), (uintptr_t)with_frame + 6,
                                   (uintptr_t)printf + (uintptr_t)(random() % 100000),
                                   top + (uintptr_t)(random() % 4096) * 8 - 64,
                                   (uintptr_t)random() << 33};
            slots[i] = choices[random() % 5];
        }
        free(without_frame(1, malloc, slots[0]));
    }
    return unused;
}

__attribute__((noinline)) static void *run_script(void *unused) {
    kept = with_frame(1000, malloc, 0);
    return unused;
}

int main(int argc, char **argv) {
    /* push rbp; mov rbp, rsp (or rdx); call rsi; pop rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3\x55\x48\x89\xd5\xff\xd6\x5d\xc3";
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    with_frame = (generated *)page;
    without_frame = (generated *)(page + 8);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    const char *how = argc > 1 ? argv[1] : "";
    FILE *map = fopen(!strcmp(how, "link") ? "target" : path, "w");
    fprintf(map, "nonsense\n\n%p 8 replaced\r\n%lx 8 rule \033[1m7\r\n%p 8 unfinis", (void *)page,
            (uintptr_t)page, (void *)page);
    fclose(map);
    if (!strcmp(how, "old"))
        utimes(path, (struct timeval[]){{1}, {1}});
    if (!strcmp(how, "link") && symlink(realpath("target", NULL), path))
        return 1;
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, run_script, NULL);
    pthread_create(&threads[1], NULL, misbehave, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    misbehave(run_script(NULL));
    return 0;
}
