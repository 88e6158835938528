/* versions.h: the build puts this before every file of the shim for musl. */
#pragma once

/* musl refuses initial-exec in a library that is loaded late, and never allocates for this model.
 */
#define SHIM_THREAD_LOCAL __thread

/* glibc's headers have these. */
#define __THROW /* NOLINT(bugprone-reserved-identifier) */
#define W_EXITCODE(status, signal) ((status) << 8 | (signal))
#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        long outcome;                                                                              \
        do                                                                                         \
            outcome = (call);                                                                      \
        while (outcome == -1 && errno == EINTR);                                                   \
        outcome;                                                                                   \
    })
