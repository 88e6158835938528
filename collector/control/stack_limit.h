/* stack_limit.h: holds the collector to MTRACE_MEMORY. */
#pragma once
#include "collector/control/collector.h"

/* Between sweeps: folds stacks if they take too much. */
void stack_limit_enforce(struct collector *collector);
