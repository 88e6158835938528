/* A snapshot for each turn of a loop shows which paths grow with the turns:
 *
 *     cc -g -Iinclude examples/loop_trend.c -o loop_trend
 *     mtracer run ./loop_trend
 *     mtracer trend mtrace.loop_trend.*
 */
#include <mtrace.h>

#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 10, CACHE_SLOTS = 3 };

void *cache[CACHE_SLOTS], *last_reply;

static void fill_cache(int turn) {
    free(cache[turn % CACHE_SLOTS]);
    cache[turn % CACHE_SLOTS] = malloc(1 << 20);
}

static void reply(void) {
    last_reply = malloc(300); /* the leak */
}

int main(void) {
    for (int turn = 0; turn < TURNS; turn++) {
        fill_cache(turn);
        reply();
        char label[32];
        snprintf(label, sizeof label, "turn %d", turn);
        mtrace_snapshot(label);
    }
    return 0;
}
