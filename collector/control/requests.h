/* requests.h: carries out what came in on the control socket. A request must see every event that
 * finished before it was made, so a sweep comes between taking it and serving it. */
#pragma once
#include "collector/control/collector.h"

/* Takes the waiting requests, unless some are in hand. True if any are then. */
bool requests_take(struct collector *collector);
/* After a sweep that ended at a fork: whether events from before the requests may still be to come.
 */
bool requests_need_another_sweep(struct collector *collector);
void requests_serve(struct collector *collector);
/* The process is gone and its files are whole: tells everyone who still waits. */
void requests_finish(struct collector *collector);
