/* launch.h: starts the collector so that the program never notices: no SIGCHLD, no child for
 * `wait`, no thread and no descriptor. */
#pragma once
#include "protocol/pool.h"

/* Returns the collector's pid once it is ready; or says why not, and returns 0. */
int launch_collector(const struct pool_handle *pool, unsigned flags);
