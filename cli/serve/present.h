/* present.h: the heaps that `serve` shows, as they were when it last looked. */
#pragma once
#include "cli/serve/tracks.h"
#include "client/collectors.h"
#include "report/html/series.h"

/* With neither pids nor a source, it is every process that we may see. */
struct subject {
    struct tid_list pids;
    bool takes_descendants;
    const char *source;
};

/* Zeroed but for the subject. */
struct present {
    struct subject subject;
    struct readings readings;
    struct tracks tracks;
    struct sheet *saved; /* of a source that has no running process: what the readings are from */
    int64_t stalled_ms;  /* that the last update spent on collectors that did not answer at all */
};

/* Asks each collector in turn, and changes nothing in any process. Fails if a source cannot be
 * read. */
bool present_update(struct present *present, struct error *err);
void present_release(struct present *present);

/* A pid of 0 stands for all, and is always there. */
bool present_has(const struct present *present, int pid);
/* Whether that process, or with a pid of 0 every one, was seen to run and has ended. */
bool present_has_ended(const struct present *present, int pid);
/* The heap of one process, or with a pid of 0 the sum of all. The caller frees it. */
struct sheet *present_load(const struct present *present, int pid, struct error *err);
/* The saved snapshots of one process, or with a pid of 0 of all, and then the present. Fails with
 * ERROR_NOTHING_YET if there is nothing to show yet. */
bool present_read_series(const struct present *present, int pid, struct snapshot_series *series,
                         struct error *err);
