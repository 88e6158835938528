/* scan_queue.h: has the traced process scanned, one order at a time. A scanner stops the process,
 * the model catches up, and the order's snapshot is taken at that point. Events are applied all
 * along. Empty when zeroed, but for the first two fields. */
#pragma once
#include "collector/control/order.h"
#include "collector/ingest/merge.h"

struct collector;

/* The order has its `scan`. A snapshot must be taken at once if that has a session. */
typedef void scan_handler(struct collector *collector, struct snapshot_order order);

struct scan_queue {
    const struct merge *merge;
    struct log *log;
    VEC(struct queued_scan {
        struct snapshot_order order;
        char label[LABEL_BYTES];
        scan_handler *handler;
        int scanner_pid;
    })
    orders;
    struct scan_session *session; /* of the first order, once it has begun */
    bool has_stopped_process;
    _Atomic bool is_busy; /* until the writer has the last scan's result */
};

/* `scanner_pid` is that of the waiting client if it scans for itself, and else 0. */
void scan_queue_add(struct scan_queue *queue, struct snapshot_order order, scan_handler *handler,
                    int scanner_pid);
/* After each sweep. False if the process has just been stopped: the main loop must then apply all
 * that is in the rings, and call again. */
bool scan_queue_step(struct scan_queue *queue, struct collector *collector);
/* The milliseconds until it should be called again. */
int64_t scan_queue_wait_ms(const struct scan_queue *queue);
/* The process is gone: every order's scan fails. */
void scan_queue_finish(struct scan_queue *queue, struct collector *collector);
/* In a forked collector. */
void scan_queue_release(struct scan_queue *queue);
