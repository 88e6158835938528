/* timeline.h: the heap over the whole run, in a bounded number of points. Draining thread only. */
#pragma once
#include "snapshot/snapshot.h"

void timeline_restart(void);
/* Adds a point if one is due. */
void timeline_tick(void);
/* Copies the points into `snapshot`, with the peak among them and the present moment last. */
void timeline_copy_to(struct snapshot *snapshot);
