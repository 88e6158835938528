/* A small service with a leak. It serves a batch of requests for each line on standard input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_SLOTS = 256, BATCH = 20000 };

struct session {
    char user[40];
    long expires;
};

static char *cache[CACHE_SLOTS];
struct session *current_session;

static void cache_put(int key, const char *reply) {
    free(cache[key % CACHE_SLOTS]);
    cache[key % CACHE_SLOTS] = strdup(reply);
}

static void open_session(int user) {
    current_session = calloc(1, sizeof *current_session); /* the leak: the last one is dropped */
    snprintf(current_session->user, sizeof current_session->user, "user-%d", user);
}

static void handle_request(int number) {
    char *reply = malloc(512);
    snprintf(reply, 512, "reply %08d", number);
    if (number % 4 == 0)
        open_session(number);
    cache_put(number, reply);
    free(reply);
}

int main(void) {
    char line[16];
    for (int served = 0; fgets(line, sizeof line, stdin);) {
        for (int i = 0; i < BATCH; i++)
            handle_request(served++);
        printf("served %d requests\n", served);
        fflush(stdout);
    }
    return 0;
}
