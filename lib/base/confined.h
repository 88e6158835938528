/* confined.h: runs a job that parses another user's files, in a forked child that gives up our
 * rights. The child starts with our memory and our descriptors. What it sends back is input. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "base/rights.h"

struct confinement {
    struct rights rights;
    /* Runs in the parent: a descriptor of a file that the child cannot open itself, if it may have
     * it; else -1. May be NULL. */
    int (*open)(const struct confinement *confinement, const char *name);
    const void *context;  /* for `open` */
    int64_t work_seconds; /* of processor time that the job may take beyond the usual */
    bool has_own_budget;  /* of memory; otherwise it gets half of the machine's */
};

/* It calls confined_lock before it parses anything. What it leaves in `result` is its last message.
 */
typedef bool confined_job(void *context, struct buffer *result, struct error *err);

/* One end of the conversation. */
struct confined {
    int pid, fd;
    struct confinement confinement;
};

/* Starts the job, waits for its result, and ends it. */
bool confined_run(const struct confinement *confinement, confined_job *job, void *context,
                  struct buffer *result, struct error *err);

/* confined_run in steps, for a job that answers questions. End it even after a failure. */
bool confined_start(struct confined *child, const struct confinement *confinement,
                    confined_job *job, void *context, struct error *err);
bool confined_send(const struct confined *other, const void *data, size_t size);
/* Replaces `*message`. The parent fails if the child dies, or shows no sign of life for 30 s. */
bool confined_receive(const struct confined *other, struct buffer *message, struct error *err);
void confined_end(struct confined *child);

/* In a child, its parent; otherwise NULL. */
const struct confined *confined_parent(void);
/* In a child, gives up the rights; otherwise does nothing. It must have one thread. */
bool confined_lock(struct error *err);
/* In a child, closes all descriptors but `kept`, stderr, and that to its parent. */
void confined_close_others(const int *kept, size_t count);
/* In a child, asks its parent to open a file. -1 if that refuses, or if this is no child. */
int confined_open(const char *name);
