/* freeze.h: stops every thread of the process with ptrace. A thread of our own holds them, and
 * changes nothing that needs undoing: when it ends, or we are killed, the kernel lets them go. */
#pragma once
#include "base/alloc.h"
#include "base/error.h"
#include "remote/awake.h"
#include "remote/layout.h"
#include "remote/registers.h"

#include <pthread.h>
#include <semaphore.h>

struct frozen_thread {
    int tid;
    bool has_stopped;
    char name[16]; /* the caller may fill it in */
    struct noted_wait wait;
    struct registers registers;
};
struct frozen_threads {
    struct frozen_thread *items;
    size_t count, capacity;
};

struct freeze_rules {
    /* A thread that is caught in that code runs on until it has left, or for a while. */
    const struct known_range *avoided;
    size_t avoided_count;
    int exempt_tid; /* one that the caller holds already, or 0 */
};

struct freeze {
    struct frozen_threads threads; /* the caller may take them over */
    pthread_t holder;              /* from here on, this module's own */
    const struct remote *remote;
    sem_t is_done, may_end;
    struct freeze_rules rules;
    struct awake awake;
    struct error *err;
    bool ok;
};

/* After a failure the process runs on, and there is nothing to end. */
bool freeze_begin(struct freeze *freeze, const struct remote *remote, struct freeze_rules rules,
                  struct error *err);
bool freeze_rules_avoid(const struct freeze_rules *rules, uint64_t pc);
void freeze_end(struct freeze *freeze);
