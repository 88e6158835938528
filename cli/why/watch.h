/* watch.h: looks at a running process, or at a family, in the best way that each allows. */
#pragma once
#include "cli/why/watch_plan.h"

/* Ctrl-C, SIGTERM and SIGHUP end the wait, and stay blocked afterwards. Every process is left
 * running, and untraced if it was. Fails if there was nothing to see. */
bool watch_run(const struct watch_plan *plan, struct watched *watched, struct error *err);
void watched_release(struct watched *watched);
