/* scan_client.h: has a traced process scanned. */
#pragma once
#include "client/collectors.h"
#include "remote/remote.h"
#include "symbols/debug_search.h"

bool scan_client_may_read(const struct remote *remote);
/* Says on stderr beforehand if the pause will be long. */
void scan_client_announce(const struct remote *remote);
/* mtracer is the scanner if it may read the process; else the collector starts one. The reply's
 * text is the path of the snapshot. `label` may be NULL. Only our own scan uses `search`. */
bool scan_client_ask(struct traced traced, const char *label, const struct debug_search *search,
                     struct reply *reply, struct error *err);
