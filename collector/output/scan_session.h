/* scan_session.h: the collector's end of one scan's channel. The main thread has it until the
 * snapshot is captured, and the writer thread from then on. */
#pragma once
#include "collector/output/capture.h"
#include "heaps/recorded/channel.h"
#include "protocol/control.h"

/* How the collector starts itself as a scanner: this, then the process's pid. */
#define SCANNER_FLAG "--scan"
enum { SCANNER_FD_CHANNEL = 3, SCANNER_FD_PROC };
/* For a client that is outside our pid namespace, or uses pipes. */
enum { SCANNER_PID_UNKNOWN = -1 };

struct scan_session {
    struct channel channel;
    _Atomic bool *is_busy;          /* true while the session lasts */
    int list_errno;                 /* if the blocks could not be sent */
    struct control_passed far_ends; /* until the scanner has them */
};

/* Hands the other end to the client with that pid; or, if that is 0, to a new child. NULL on
 * failure. */
struct scan_session *scan_session_begin(const struct remote *remote, int client_fd, int client_pid,
                                        uint64_t block_count, _Atomic bool *is_busy,
                                        struct error *err);
bool scan_session_await_stop(struct scan_session *session, struct error *err);
/* A forked child sends the model's blocks as they are now, so that we can go on draining. */
void scan_session_send_blocks(struct scan_session *session, const struct model *model,
                              const struct capture *capture);
/* Replaces the bytes of a .snap with those of the same snapshot and its scan, and ends the session.
 */
bool scan_session_exchange(struct scan_session *session, struct buffer *snap, struct error *err);
void scan_session_end(struct scan_session *session, const char *cause);
