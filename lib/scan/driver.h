/* driver.h: runs every scan: of a traced process, of one that is not, and of a core.
 *
 *     make room -> stop, copy, let go -> give up rights -> heap readers -> graph and names
 *
 * The work is done in a confined child. `search` may be NULL for the usual places. */
#pragma once
#include "heaps/recorded/channel.h"
#include "remote/core.h"
#include "symbols/debug_search.h"

/* Scans a traced process for its collector. That is mtracer's job where it has the right to read
 * the process, since the collector lives under the service's memory limit. Otherwise a child of the
 * collector does it, so that its death costs only the scan.
 *
 * It closes the channel, and tells the collector of any failure. It needs no further child if it
 * `spares_a_process` and the process may do all that we may. */
bool scan_for_collector(struct channel channel, const struct remote *remote,
                        const struct debug_search *search, bool spares_a_process,
                        struct error *err);

/* Each of these frees `head`, and gives a snapshot like it with the scan; or NULL. */
struct snapshot *scan_process(struct snapshot *head, const struct remote *remote,
                              const struct debug_search *search, struct error *err);
struct snapshot *scan_core(struct snapshot *head, struct core *core,
                           const struct debug_search *search, struct error *err);
