/* naming.h: gives captured stacks their frames. Each place is resolved once. Writer thread only. */
#pragma once
#include "collector/capture.h"

struct naming;

struct naming *naming_new(void);
/* Resolves the next place below `place_count`; false if there is none. */
bool naming_work_ahead(struct naming *naming, uint32_t place_count);
/* The snapshots then borrow strings from `naming`, and the peak borrows frames from `now`. */
void naming_fill(struct naming *naming, struct capture *capture, uint32_t place_count);
