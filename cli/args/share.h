/* share.h: --share and MTRACE_SHARE, for the commands that write files or have them written. */
#pragma once
#include "base/place.h"
#include "cli/command.h"

/* Gives the mode for the files that are written. The option goes before the variable. */
bool share_from_arguments(const struct arguments *arguments, uint32_t *mode, struct error *err);
/* Unless the mode is the private one, opens a process's directory and its files to others. `saved`
 * is that directory, or a file in it. */
bool share_saved(struct place saved, uint32_t mode, struct error *err);
