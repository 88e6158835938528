/* debuginfod.h: fetches debug files from the servers in DEBUGINFOD_URLS. libdebuginfod, and with it
 * all network code, is loaded only by debuginfod_open. */
#pragma once
#include "base/error.h"

#define DEBUGINFOD_NO_SERVER                                                                       \
    "DEBUGINFOD_URLS names no server; set it to your distribution's, such as "                     \
    "https://debuginfod.debian.net"

struct debuginfod;

/* NULL if the library is not installed, or no server is named. */
struct debuginfod *debuginfod_open(struct error *err);
void debuginfod_close(struct debuginfod *servers);
/* The path of the file in the user's cache, which the caller frees; or NULL. */
char *debuginfod_fetch(struct debuginfod *servers, const char *build_id);
/* The latest failure other than that no server has a file; or NULL. */
const char *debuginfod_failure(const struct debuginfod *servers);
