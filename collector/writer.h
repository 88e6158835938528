/* writer.h: the thread that resolves names and writes files while draining goes on. */
#pragma once
#include "base/buffer.h"
#include "collector/capture.h"
#include "collector/reach.h"
#include "protocol/ring.h"

enum job_kind { JOB_SNAPSHOT, JOB_PEEK, JOB_LOG, JOB_LOG_END };

struct job {
    enum job_kind kind;
    struct capture capture;
    struct buffer events; /* for the log */
    int client_fd;        /* to reply on, or -1 */
    struct ring *asker;   /* to answer, or NULL */
    uint32_t obsolete;    /* the number of a snapshot to remove afterwards, or 0 */
    struct reach *reach;  /* to count the unreachable blocks of, or NULL */
};

/* These are for the draining thread. */
void writer_submit(struct job job);
size_t writer_backlog(void);
/* Lets the writer resolve the places seen so far, so that a snapshot has little left to do. */
void writer_work_ahead(void);
/* Whether a write has failed since the last call. */
bool writer_take_failure(void);
int64_t writer_last_job_ms(void);
void writer_await_idle(void);

void writer_before_fork(void);
void writer_after_fork(bool in_child);
