/* Blocks of every size, and some that libc makes on its behalf. It waits for lines, and allocates
 * for each. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *kept[1000], *of_libc[8], *large;
__thread void *of_thread;

static void *in_thread(void *unused) {
    if (asprintf((char **)&of_libc[0], "%d", 12345) < 0)
        abort();
    return unused;
}

static int compare(const void *a, const void *b) {
    of_libc[1] = malloc(55);
    return a != b;
}

__attribute__((noinline)) static void lose(void) {
    of_libc[7] = strdup("nothing keeps this");
    *(void *volatile *)&of_libc[7] = NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    qsort((int[2]){0}, 2, sizeof(int), compare);
    of_libc[2] = fopen("/dev/null", "r");
    lose();
    for (size_t round = 0; round < 3; round++) { /* so that blocks start at several offsets */
        for (size_t i = 0; i < 1000; i++) {
            free(kept[i]);
            kept[i] = i % 100 ? malloc(i * 9) : aligned_alloc(256, 512);
        }
    }
    large = calloc(1, 1 << 20);
    of_thread = malloc(700);
    void *volatile of_main = malloc(900);
    while (puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF)
        of_libc[3] = realloc(strndup("abcdef", 3), 300);
    free(of_main);
    return 3;
}
