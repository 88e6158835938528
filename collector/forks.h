/* forks.h: when the process forks, so does its collector, and the kernel copies the heap model
 * only as far as the two come to differ. */
#pragma once
#include "protocol/process_block.h"

/* Waits a bounded time for the child to report. NULL if there is no child to follow. */
struct process_block *forks_await_child(uint32_t unit);
/* True in the new collector, which by then follows the child. */
bool forks_start_collector(struct process_block *child, uint32_t unit, bool is_inexact);
