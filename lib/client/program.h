/* program.h: where the shim is, and whether a program can take it. */
#pragma once
#include "base/arena.h"
#include "base/error.h"
#include "protocol/settings.h"

/* The shim for that program's libc. It is beside mtracer, as in a build; or where an installation
 * puts it. NULL if it is not there. */
const char *program_find_shim(struct arena *home, const char *program, struct error *err);
/* Where the library at `shim` will look for the collector. NULL if it is not there. */
const char *program_find_collector(struct arena *home, const char *shim, struct error *err);
/* As the shell would find it; NULL if it would not. */
const char *program_find(struct arena *home, const char *name);
/* False, with the cause and the cure, for a static or foreign program. */
bool program_can_load_shim(const char *path, struct error *err);
/* The loader ignores LD_PRELOAD where a program gains rights. */
bool program_honours_preload(const char *path, struct error *err);
/* Makes MTRACE_DIR absolute, and returns it; NULL, with errno set, if there is no working
 * directory. */
const char *program_pin_dir(struct arena *home, const struct settings *settings);
