/* present.h: the heaps that `serve` shows, as they were when it last looked. */
#pragma once
#include "client/collectors.h"
#include "report/html/series.h"

/* With neither pids nor a source, it is every process that we may see. */
struct subject {
    struct tid_list pids;
    bool takes_descendants;
    const char *source;
};

struct reading {
    struct member member; /* its pid is as we see it */
    bool has_figures, is_exact;
    int64_t began_unix_ms;
    struct buffer snap; /* empty unless its collector has answered */
    struct pin pin;     /* of its directory, if its collector named that */
};

struct readings {
    struct reading *items; /* the youngest first */
    size_t count, capacity;
    struct arena arena;
};

/* Zeroed but for the subject. */
struct present {
    struct subject subject;
    struct readings readings;
    struct readings first; /* an earlier look, to show growth by while no snapshot has been saved */
    struct sheet *saved;   /* of a source that has no running process: what the readings are from */
    VEC(char *) last_directories; /* of the processes that were running last */
    VEC(struct pin) last_pins;    /* one for each of last_directories */
    int64_t stalled_ms; /* that the last update spent on collectors that did not answer at all */
};

/* Asks each collector in turn, and changes nothing in any process. Fails if a source cannot be
 * read. */
bool present_update(struct present *present, struct error *err);
void present_release(struct present *present);

/* A pid of 0 stands for all, and is always there. */
bool present_has(const struct present *present, int pid);
/* The heap of one process, or with a pid of 0 the sum of all. The caller frees it. */
struct sheet *present_load(const struct present *present, int pid, struct error *err);
/* The saved snapshots of one process, or with a pid of 0 of all, and then the present. Fails with
 * ERROR_NOTHING_YET if there is nothing to show yet. */
bool present_read_series(const struct present *present, int pid, struct snapshot_series *series,
                         struct error *err);
