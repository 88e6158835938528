/* attach.h: starts and ends tracing in a running process. Each holds a lock on that process until
 * our own ends. */
#pragma once
#include "client/connection.h"
#include "protocol/settings.h"

struct attach_result {
    struct error unpatched; /* why its allocator's code was left as it is; else empty */
    bool handles_signal;    /* it has a handler of its own for the snapshot signal */
    bool has_status;
    struct reply status;       /* its text is the process's directory, if it has one */
    struct error of_collector; /* why its collector did not answer, if it did not */
};

/* `settings` must be those of our own environment, which the process is given. `is_forced` goes on
 * in spite of a seccomp filter. */
bool client_attach(int pid, const struct settings *settings, bool is_forced,
                   struct attach_result *result, struct error *err);
/* A collector that is gone or stuck is no reason to leave the process traced. */
bool client_detach(int pid, struct attach_result *result, struct error *err);
