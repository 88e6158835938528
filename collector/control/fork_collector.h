/* fork_collector.h: when the process forks, so does its collector. */
#pragma once
#include "collector/control/collector.h"

/* After a sweep that ended at a fork. As fork does, it returns twice: NULL here, and in the new
 * collector the struct that follows the child, with `parent` used up. Only the main loop calls it.
 */
struct collector *fork_collector(struct collector *parent, uint32_t child_unit);
