/* core.h: a core file, from the kernel or gcore, made to look like a process that stands still. It
 * may be packed, as systemd-coredump keeps it. Nothing in it is trusted. */
#pragma once
#include "base/rights.h"
#include "remote/freeze.h"

struct core {
    struct remote remote; /* it points to `dump`, so a core must not be moved */
    struct dump dump;
    struct frozen_threads threads; /* the caller may take them over */
    struct rights rights;          /* with which the binaries that it names are read */
    char name[17], command[81];
    uint64_t random_address; /* AT_RANDOM: it is in the main stack, and differs from run to run */
    int64_t missing_bytes;   /* of memory, if the file is cut short */
};

/* Whether the file starts as ELF does, once it is unpacked. */
bool core_may_be(const char *path);
/* Close it even after a failure. */
bool core_open(struct core *core, const char *path, struct error *err);
void core_close(struct core *core);
