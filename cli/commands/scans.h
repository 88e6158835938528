/* scans.h: what the commands that make a scan have in common. */
#pragma once
#include "cli/command.h"
#include "client/scan_request.h"

/* `search` is borrowed, and may be filled in later. */
struct scan_request scan_request_for(struct arguments *arguments,
                                     const struct debug_search *search);
