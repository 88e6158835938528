/* inspect_client.h: inspects a process that is not traced, or a core file, and saves that as the
 * next snapshot of its directory. Each gives the snapshot's path, in the arguments' arena, or NULL.
 */
#pragma once
#include "cli/command.h"

const char *inspect_client_process(struct arguments *arguments, int pid, struct error *err);
const char *inspect_client_core(struct arguments *arguments, const char *path, struct error *err);
