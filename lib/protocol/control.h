/* control.h: requests to a collector, one to a connection. It admits its own user and root, by two
 * ways.
 *
 * - An abstract SOCK_SEQPACKET socket named "mtrace/PID_NAMESPACE/PID/COLLECTOR_PID". That belongs
 *   to a network namespace, and a sandbox may forbid it.
 * - Two pipes, which a client opens through /proc/COLLECTOR_PID/fd, where the kernel checks its
 *   right. The client takes the reply pipe for itself with flock, and writes its request into the
 *   other. The collector puts a new reply pipe in place, and only then reads that request. So while
 *   no request is waiting, the reply pipe that is in place has not been spoken for. */
#pragma once
#include "protocol/records.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum { CONTROL_VERSION = 2 };

/* A collector's descriptors. The first is a pidfd, which tells anyone the pid that they know its
 * process by. */
enum { CONTROL_FD_PROCESS = 29, CONTROL_FD_REQUESTS, CONTROL_FD_REPLY };
#define COLLECTOR_NAME "mtrace-collecto" /* as the kernel cuts it */

enum control_op {
    CONTROL_STATUS,
    CONTROL_SNAPSHOT,      /* the reply's text is the path of its .massif file */
    CONTROL_AWAIT_END,     /* the reply comes when the process is gone and its files are whole */
    CONTROL_COUNT_HELPER,  /* a descendant left no files; no reply */
    CONTROL_LEAKS,         /* a snapshot with a reachability scan */
    CONTROL_PAUSE,         /* the reply has `is_paused` as it was before */
    CONTROL_RESUME,        /* the reply has `is_paused` as it was before */
    CONTROL_LIVE_VIEW,     /* the reply carries a descriptor of a .snap that is in no folder */
    CONTROL_COUNT_ADOPTED, /* as COUNT_HELPER, from a collector that the process has adopted */
    CONTROL_SCAN, /* as LEAKS, but the client scans: a first reply carries its end of the channel */
    CONTROL_PRESENT, /* as LIVE_VIEW, with the blocks' ages and the parts of RSS */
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
    int32_t runner_pid;
    int64_t live_bytes;
    char text[PATH_MAX]; /* for a status, the process's directory; empty if it has none yet */
    char command[1024];
    int64_t growth_bytes, growth_ms; /* how the live heap has changed of late, and in what time */
    uint64_t is_inexact;
};

/* These return a descriptor, or -1 with errno set. */
int control_listen(int pid, int collector_pid);
int control_connect(int pid, int collector_pid);
/* What a reply hands over; -1 for none. A socket carries `in` alone. A pipe can carry only the
 * numbers, so the collector must keep those descriptors until the client has opened them. */
struct control_passed {
    int32_t in, out; /* as the client uses them */
};
#define CONTROL_NOTHING_PASSED ((struct control_passed){-1, -1})

bool control_is_pipe(int fd);
/* Sending and receiving a reply never wait. */
void control_send_reply(int fd, const struct control_reply *reply, struct control_passed passed);
long control_receive_reply(int fd, struct control_reply *reply, struct control_passed *passed);
/* Reads the two pids out of a line of /proc/net/unix, if it shows a collector's socket. */
bool control_parse_name(const char *line, int *pid, int *collector_pid);
