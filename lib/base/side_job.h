/* side_job.h: does a piece of work on another core, while its caller does the rest. */
#pragma once
#include <pthread.h>
#include <stdbool.h>

/* One that is zeroed has not been started, and has nothing to finish. */
struct side_job {
    void (*work)(void *context);
    void *context;
    int starters_core;
    pthread_t thread;
    bool has_thread;
};

void side_job_start(struct side_job *job, void (*work)(void *context), void *context);
/* Returns when the work is done. If no thread could be started, the caller does it here. */
void side_job_finish(struct side_job *job);
