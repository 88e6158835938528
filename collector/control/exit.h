/* exit.h: the exit snapshot. A thread that calls exit waits until it is written, so the files are
 * whole when the process is seen to end. If the process then goes on, or ends in another way, it is
 * written again. */
#pragma once
#include "collector/control/collector.h"

/* The thread of that reader waits for its answer. */
void exit_on_call(struct collector *collector, struct ring_reader *caller, int status);
void exit_on_detach(struct collector *collector, struct ring_reader *caller);
/* After each sweep. */
void exit_tick(struct collector *collector);
/* The process is gone: returns when its files are whole. */
void exit_finish(struct collector *collector);
/* Logs how many descendants left no files, if that has changed. */
void exit_log_helpers(struct collector *collector);
