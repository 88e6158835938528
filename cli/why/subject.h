/* subject.h: one process that `why` watches. The first look settles how it is looked at, so that
 * all its looks can be compared. */
#pragma once
#include "cli/why/watch_plan.h"

/* The best comes first. */
enum method { METHOD_SCAN, METHOD_SNAPSHOT, METHOD_KERNEL };

struct subject {
    int pid;
    int64_t started_ms; /* tells it from a later process with that pid */
    enum method method;
    bool is_traced, is_attached;
    int guard; /* see guard.h */
    struct looks looks;
};

/* Attaches to it, if the plan says so. */
struct subject subject_begin(const struct watch_plan *plan, struct watched *watched, int pid);
/* Does nothing if it has ended. */
void subject_look(const struct watch_plan *plan, struct watched *watched, struct subject *subject);
/* Detaches, if subject_begin attached. */
void subject_end(const struct watch_plan *plan, struct watched *watched, struct subject *subject);
