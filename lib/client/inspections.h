/* inspections.h: inspects a process that is not traced, or a core file, and saves that as the next
 * snapshot of its directory. */
#pragma once
#include "base/place.h"
#include "client/scan_request.h"

/* Each gives the saved file, whose path is NULL after a failure. */
struct place client_inspect_process(const struct scan_request *request, int pid, struct error *err);
struct place client_inspect_core(const struct scan_request *request, const char *path,
                                 struct error *err);
