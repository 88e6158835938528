/* snapshots.h: takes snapshots: numbers them, captures the model, and sends them on their way to
 * the writer. */
#pragma once
#include "collector/control/collector.h"

/* Under MTRACE_SCAN, a numbered one is taken a little later, once a scanner has stopped the
 * process. */
void snapshots_take(struct collector *collector, struct snapshot_order order);
/* The snapshot signal came. */
void snapshots_take_for_signal(struct collector *collector, int sender);
/* Takes one that a trigger calls for. Returns the milliseconds until it should be called again. */
int64_t snapshots_take_due(struct collector *collector);
/* For `top`. It leaves no trace. */
void snapshots_send_live_view(struct collector *collector, int client_fd);
/* As snapshots_send_live_view, with the blocks' ages and the parts of RSS. */
void snapshots_send_present(struct collector *collector, int client_fd);
