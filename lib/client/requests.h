/* requests.h: what is asked of several collectors at once. */
#pragma once
#include "client/collectors.h"

/* Is told of each target's reply; or, with a NULL reply, of its failure. A descendant that has just
 * ended is passed over. */
struct reply_listener {
    void (*hear)(void *context, struct traced traced, const struct reply *reply,
                 const struct error *failure);
    void *context;
};
/* The first target is the one that was named, and the others are its descendants. Many are asked
 * before any is awaited, so that their moments are close. Before a snapshot, a JVM is asked for its
 * perf map. */
void client_ask_all(const struct traced_list *targets, struct control_request request,
                    struct reply_listener listener);

/* Waits until the files of a process that has ended are whole. A killed program's are written after
 * its death. */
void client_await_files(int pid);
/* The same for every ended process of the programs that we have started, for at most 10 s. */
void client_await_ended_descendants(void);
/* Of the programs that we have started: those that have ended may still be getting their files
 * written, and those that run on must give a snapshot now. Returns the pids of the ones that did.
 */
struct tid_list client_settle_descendants(bool wants_scans);
