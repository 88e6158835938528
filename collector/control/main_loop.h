/* main_loop.h: follows a process to its end: a sweep, then requests, then what is due, then a nap.
 */
#pragma once
#include "collector/control/collector.h"

/* Returns when the process has ended and all of its events are applied. In a forked collector the
 * result is another struct than the one given, for a descendant. */
struct collector *main_loop_run(struct collector *collector);
