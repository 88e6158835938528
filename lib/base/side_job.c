#include "base/side_job.h"

#include "base/cores.h"

#include <sched.h>

static void *run(void *argument) {
    struct side_job *job = argument;
    cores_avoid(job->starters_core);
    job->work(job->context);
    return NULL;
}

void side_job_start(struct side_job *job, void (*work)(void *context), void *context) {
    *job = (struct side_job){.work = work, .context = context, .starters_core = sched_getcpu()};
    job->has_thread = !pthread_create(&job->thread, NULL, run, job);
}

void side_job_finish(struct side_job *job) {
    if (job->has_thread)
        pthread_join(job->thread, NULL);
    else if (job->work)
        job->work(job->context);
    *job = (struct side_job){0};
}
