/* inspect_client.h: inspects a process that is not traced, or a core file, and saves that as the
 * next snapshot of its directory. */
#pragma once
#include "base/place.h"
#include "cli/command.h"

/* These give the saved file, whose path is NULL after a failure. */
struct place inspect_client_process(struct arguments *arguments, int pid, struct error *err);
struct place inspect_client_core(struct arguments *arguments, const char *path, struct error *err);
