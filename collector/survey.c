#include "collector/survey.h"

#include "collector/residency.h"

#include <string.h>

enum { FIRST_STEP_US = 2000, STEP_US = 500 };

static VEC(struct job) jobs;
static size_t served; /* how many of them the division under way is for */
static struct residency *residency;

static bool step(int64_t budget_us) {
    if (!jobs.count)
        return false;
    if (!residency) {
        residency = residency_begin();
        served = jobs.count;
    }
    if (!residency_step(residency, budget_us))
        return true;
    for (size_t i = 0; i < served; i++) {
        residency_fill(residency, jobs.items[i].capture.now);
        writer_submit(jobs.items[i]);
    }
    jobs.count -= served;
    memmove(jobs.items, jobs.items + served, jobs.count * sizeof *jobs.items);
    residency_free(residency);
    residency = NULL;
    return jobs.count;
}

void survey_submit(struct job job) {
    VEC_PUSH(jobs, job);
    step(FIRST_STEP_US);
}

bool survey_step(void) {
    return step(STEP_US);
}

size_t survey_backlog(void) {
    return jobs.count;
}

void survey_forget(void) {
    if (residency)
        residency_free(residency);
    residency = NULL;
    jobs.count = 0;
}
