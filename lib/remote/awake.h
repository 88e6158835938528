/* awake.h: keeps our own process running while it holds another's threads, which would otherwise
 * stay stopped for as long as we were. A timer sends us SIGCONT twice a second. */
#pragma once
#include <stdbool.h>
#include <time.h>

struct awake {
    timer_t timer;
    bool has_timer;
};

/* The calling thread takes the signals. */
struct awake awake_begin(void);
void awake_end(struct awake *awake);
