/* scanner.h: scans a traced process for its collector. That is mtracer's job where it has the right
 * to read the process, since the collector lives under the service's memory limit. Otherwise a
 * child of the collector does it, so that its death costs only the scan. */
#pragma once
#include "scan/channel.h"

/* Closes the channel, and tells the collector of any failure. */
bool scanner_run(struct channel channel, const struct remote *remote, struct error *err);
