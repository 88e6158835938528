/* A small service with a leak. It serves a batch of requests for each line on standard input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_SLOTS = 256, BATCH = 20000 };

struct session {
    char user[40];
    struct session *next;
};

static char *cache[CACHE_SLOTS];
struct server {
    struct session *sessions; /* nothing ever takes one out */
} server;

static void cache_put(int key, const char *reply) {
    free(cache[key % CACHE_SLOTS]);
    cache[key % CACHE_SLOTS] = strdup(reply);
}

static void open_session(int user) {
    struct session *session = calloc(1, sizeof *session); /* the leak */
    snprintf(session->user, sizeof session->user, "user-%d", user);
    session->next = server.sessions;
    server.sessions = session;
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
