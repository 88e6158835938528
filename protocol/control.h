/* control.h: requests to a collector, one to a connection, over an abstract SOCK_SEQPACKET socket
 * named "mtrace/PID_NAMESPACE/PID/COLLECTOR_PID". It admits its own user and root. */
#pragma once
#include "protocol/records.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum { CONTROL_VERSION = 1 };

enum control_op {
    CONTROL_STATUS,
    CONTROL_SNAPSHOT,     /* the reply's text is the path of its .massif file */
    CONTROL_AWAIT_END,    /* the reply comes when the process is gone and its files are whole */
    CONTROL_COUNT_HELPER, /* a descendant left no files; no reply */
    CONTROL_LEAKS,        /* a snapshot with a reachability scan */
    CONTROL_PAUSE,        /* these two reply with `is_paused` as it was */
    CONTROL_RESUME,
    CONTROL_LIVE_VIEW,     /* the reply carries a descriptor of a .snap that is in no folder */
    CONTROL_COUNT_ADOPTED, /* as COUNT_HELPER, from a collector that the process has adopted */
    CONTROL_SCAN, /* as LEAKS, but the client scans: a first reply carries its end of the channel */
    CONTROL_OP_COUNT,
};

struct control_request {
    uint32_t version, op;
    char label[LABEL_BYTES];
};

struct control_reply {
    uint32_t version;
    uint32_t failed; /* then `text` says why */
    int32_t pid, collector_pid, first_pid, signal;
    uint32_t is_paused;
    int32_t runner_pid; /* 0 from version 0.1, which had padding here */
    int64_t live_bytes;
    char text[PATH_MAX]; /* for a status, the process's directory; empty if it has none yet */
    char command[1024];
};

/* These return a descriptor, or -1 with errno set. */
int control_listen(int pid, int collector_pid);
int control_connect(int pid, int collector_pid);
/* Neither waits. A descriptor of -1 is none; one that is not asked for is dropped. */
void control_send_reply(int fd, const struct control_reply *reply, int passed_fd);
long control_receive_reply(int fd, struct control_reply *reply, int *passed_fd);
/* Reads the two pids out of a line of /proc/net/unix, if it shows a collector's socket. */
bool control_parse_name(const char *line, int *pid, int *collector_pid);
