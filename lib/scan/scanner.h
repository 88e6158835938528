/* scanner.h: scans a traced process for its collector. That is mtracer's job where it has the right
 * to read the process, since the collector lives under the service's memory limit. Otherwise a
 * child of the collector does it, so that its death costs only the scan. */
#pragma once
#include "heaps/recorded/channel.h"
#include "symbols/debug_search.h"

/* Closes the channel, and tells the collector of any failure. The work is done in a confined child,
 * unless it `spares_a_process` and the process may do all that we may. `search` may be NULL. */
bool scanner_run(struct channel channel, const struct remote *remote,
                 const struct debug_search *search, bool spares_a_process, struct error *err);
