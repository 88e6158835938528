/* naming.h: gives captured stacks their frames. Each location is resolved once. Writer thread only.
 */
#pragma once
#include "collector/output/capture.h"

struct naming;

struct naming *naming_new(const struct program *program, const struct paths *paths);
/* Resolves those of the first `location_count` locations that are new. */
void naming_resolve(struct naming *naming, uint32_t location_count);
/* The capture's locations must have been resolved. Its snapshots then borrow strings from `naming`,
 * and the peak borrows frames from `now`. */
void naming_fill(struct naming *naming, struct capture *capture);
