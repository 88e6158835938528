/* writer.h: the thread that resolves names and writes files, while the main thread goes on
 * draining. These functions are for the main thread. */
#pragma once
#include "collector/output/capture.h"
#include "collector/output/output_dir.h"
#include "collector/output/scan_session.h"
#include "protocol/ring.h"

enum job_kind { JOB_SNAPSHOT, JOB_LIVE_VIEW, JOB_EVENTS, JOB_EVENTS_END, JOB_RELEASE_PATHS };

/* Who is told when a job is done. */
struct waiter {
    int client_fd;     /* or -1 */
    struct ring *ring; /* or NULL */
};
#define NO_WAITER ((struct waiter){.client_fd = -1})

/* The writer takes over all that it holds. */
struct job {
    enum job_kind kind;
    struct capture capture;
    struct waiter waiter;
    struct buffer events;      /* for the event log */
    uint32_t number;           /* of a numbered snapshot; else 0 */
    bool is_requested;         /* it is numbered, and not automatic */
    uint32_t obsolete;         /* the number of a snapshot to remove afterwards, or 0 */
    struct scan_session *scan; /* that adds to the snapshot, or NULL */
};

struct writer;

/* Its thread starts with the first work. In a forked collector, `parent` is the one that was held
 * over the fork, whose names this one goes on with; else it is NULL. */
struct writer *writer_new(const struct process *process, const struct paths *paths,
                          struct output_dir *dir, struct log *log, const struct writer *parent);

void writer_submit(struct writer *writer, struct job job);
/* Takes over a list of paths that the model has replaced, and that earlier jobs may still read. */
void writer_retire_paths(struct writer *writer, struct stable_array paths);
size_t writer_backlog(struct writer *writer);
/* Lets it resolve the locations seen so far, so that a snapshot has little left to do. */
void writer_work_ahead(struct writer *writer);
/* Whether a write has failed since the last call. */
bool writer_take_failure(struct writer *writer);
int64_t writer_last_job_ms(const struct writer *writer);
void writer_await_idle(struct writer *writer);
/* Once it is idle for good. */
void writer_close(struct writer *writer);

/* Around a fork: keeps the thread from starting or finishing a job. */
void writer_hold(struct writer *writer);
void writer_let_go(struct writer *writer);
