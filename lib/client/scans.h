/* scans.h: has a process scanned, whether it is traced or not, and the result saved. */
#pragma once
#include "base/place.h"
#include "client/scan_request.h"

/* Gives the saved file, whose path is NULL after a failure. */
struct place client_scan(const struct scan_request *request, int pid, struct error *err);
