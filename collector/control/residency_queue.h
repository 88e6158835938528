/* residency_queue.h: holds captures back from the writer until the process's resident memory has
 * been divided. Those that come while a division is under way share the next one. */
#pragma once
#include "collector/ingest/merge.h"
#include "collector/output/writer.h"
#include "remote/kernel_view.h"

#include <pthread.h>

/* Zeroed but for the first two fields. */
struct residency_queue {
    const struct merge *merge;
    struct writer *writer;
    VEC(struct job) jobs;
    size_t served; /* how many of them the division under way is for */
    /* A division starts with the kernel's view. That may take long, so a thread reads it. */
    bool is_viewing;
    pthread_t viewer;
    struct layout layout;
    struct kernel_view view;
    struct residency *residency;
};

void residency_queue_add(struct residency_queue *queue, struct job job);
/* Takes a step that is short enough for the rings not to fill. True if there is more to do. */
bool residency_queue_step(struct residency_queue *queue);
/* Before a fork. */
void residency_queue_hold(struct residency_queue *queue);
/* In a forked collector. */
void residency_queue_release(struct residency_queue *queue);
