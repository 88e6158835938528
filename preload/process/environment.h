/* environment.h: the variables that the shim reads, and the one that it sets. */
#pragma once
#include <stdbool.h>

/* Copies the MTRACE_ variables, which programs clear and overwrite, into shim.environment with
 * MTRACE_DIR made absolute, and fills in shim.settings. Says what is wrong if it fails. */
bool environment_load(char **entries);
/* The process's own variables, even before libc has set up `environ`. */
char **environment_of_process(void);
/* The base name of argv[0]. */
const char *environment_program_name(void);
/* Tells descendants that this is the first traced process, and where files go. */
void environment_announce_family(void);
/* Whether systemd may be going to guess which of this service's processes is its main one. */
bool environment_may_be_forking_service(void);
