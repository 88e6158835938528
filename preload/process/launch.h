/* launch.h: starts the collector so that the program never notices: no SIGCHLD, no child for
 * `wait`, no thread and no descriptor. */
#pragma once
#include "protocol/pool.h"

/* Returns once the collector is ready, with shim.collector_pid set; or says why not. */
bool launch_collector(const struct pool_handle *pool, unsigned flags);
