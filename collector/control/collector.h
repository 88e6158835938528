/* collector.h: all that belongs to following one process. Nothing in the collector is global: a
 * forked collector builds a new one of these, and takes over only the model, the program and the
 * names. */
#pragma once
#include "collector/control/memory_limit.h"
#include "collector/control/residency_queue.h"
#include "collector/control/retention.h"
#include "collector/control/scan_queue.h"
#include "collector/control/server.h"
#include "collector/control/triggers.h"
#include "collector/output/events.h"

/* For snapshots.c. */
struct snapshots_taken {
    uint32_t last_number;
    bool peak_is_written; /* as it was at `peak_serial`, with `warning_count` warnings */
    uint64_t peak_serial;
    size_t warning_count;
};

/* For requests.c. */
struct requests_in_hand {
    struct client clients[16];
    size_t count;
    /* How many forks, at most, were made before the requests and are not followed yet. */
    int32_t forks_before;
    VEC(int) awaiting_end;
};

/* For exit.c. */
struct exit_progress {
    struct ring_reader *caller; /* of exit or detach, while it has done nothing since; else NULL */
    uint64_t position;          /* of its ring then */
    struct ring *behind_scans;  /* that ring, while earlier snapshots wait for their scans */
    bool is_written, awaits_scan;
    bool has_scan;
    int64_t blocks_at_scan; /* how many had been allocated */
    struct error no_scan;   /* why the exit snapshot has no scan, if that is known */
    int64_t helpers_logged;
};

struct collector {
    struct process process;
    struct model *model;
    struct merge merge;

    struct log *log;
    struct output_dir *dir;
    struct writer *writer;
    struct events events;
    bool has_directory;

    struct server *server;
    struct triggers triggers;
    struct memory_limit memory_limit;
    struct retention retention;
    struct residency_queue residency;
    struct scan_queue scans;
    struct snapshots_taken snapshots;
    struct requests_in_hand requests;
    struct exit_progress exit;
    bool has_ended; /* the process has, and only its last records are left */
    bool has_logged_corruption;
};

/* `parent` is NULL, except in a forked collector. There this uses it up. */
struct collector *collector_new(const struct program *program, struct remote remote,
                                struct process_block *block, uint32_t unit,
                                struct collector *parent);
/* Starts what runs by itself: the timeline, the event log, the files and the control socket. */
void collector_start(struct collector *collector);
/* From now on the process has a directory. */
void collector_give_directory(struct collector *collector);
/* Once its files are whole: tells readers so, and gives the shared memory back. */
void collector_close(struct collector *collector);
