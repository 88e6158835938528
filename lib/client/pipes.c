/* The way to a collector whose socket cannot be reached: its pipes, through /proc. */
#include "base/alloc.h"
#include "base/now.h"
#include "base/proc.h"
#include "client/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TURN_PATIENCE_MS = 5000 };

static int by_collector(const void *left, const void *right) {
    return ORDER(((const struct traced *)left)->collector_pid,
                 ((const struct traced *)right)->collector_pid);
}

/* 0 unless `pid` is a collector. */
static int process_followed_by(int pid) {
    if (strcmp(proc_name(pid).text, COLLECTOR_NAME) != 0)
        return 0;
    return proc_pid_behind(pid, CONTROL_FD_PROCESS);
}

static void list_collectors(struct traced_list *list) {
    VEC_SORT(*list, by_collector);
    size_t known = list->count;
    struct tid_list everyone = proc_everyone();
    VEC_EACH (pid, everyone) {
        struct traced found = {.collector_pid = *pid, .transport = &pipe_transport};
        if (known && bsearch(&found, list->items, known, sizeof found, by_collector))
            continue;
        found.pid = process_followed_by(*pid);
        if (!found.pid)
            continue;
        /* One that has just been forked still has its parent's descriptors. */
        int parent = (int)proc_status_number(*pid, "PPid", 10);
        if (process_followed_by(parent) != found.pid)
            VEC_PUSH(*list, found);
    }
    VEC_FREE(everyone);
}

static bool is_unspoken_for(int collector_pid, int requests, int reply) {
    int waiting = 1;
    if (flock(reply, LOCK_EX | LOCK_NB) || ioctl(requests, FIONREAD, &waiting) || waiting)
        return false;
    int in_place = proc_open_descriptor(collector_pid, CONTROL_FD_REPLY, O_RDONLY);
    struct stat ours, theirs;
    bool is_same =
        !fstat(reply, &ours) && !fstat(in_place, &theirs) && ours.st_ino == theirs.st_ino;
    close(in_place);
    return is_same;
}

/* Writes the request once no other client is being served. Returns the pipe of its reply; or -1
 * with errno set. */
static int send_in_turn(int collector_pid, int requests, const struct control_request *request) {
    int64_t end_ms = now_ms() + TURN_PATIENCE_MS;
    for (;;) {
        int reply = proc_open_descriptor(collector_pid, CONTROL_FD_REPLY, O_RDONLY);
        if (reply < 0)
            return reply;
        bool is_our_turn =
            control_is_pipe(requests) && is_unspoken_for(collector_pid, requests, reply);
        if (is_our_turn && write(requests, request, sizeof *request) > 0)
            return reply;
        close(reply);
        if (now_ms() > end_ms || proc_state(collector_pid) == 'T') {
            errno = EBUSY;
            return -1;
        }
        sleep_ms(1);
    }
}

static int send_request(struct traced traced, const struct control_request *request) {
    int collector_pid = traced.collector_pid;
    /* With an end for reading too, so that the collector's death raises no SIGPIPE. */
    int requests = proc_open_descriptor(collector_pid, CONTROL_FD_REQUESTS, O_RDWR);
    if (requests < 0)
        return -1;
    int reply = send_in_turn(collector_pid, requests, request);
    int cause = errno;
    close(requests);
    errno = cause;
    return reply;
}

static int64_t find_peer(int fd, struct traced traced) {
    (void)fd;
    return proc_status_number(traced.collector_pid, "Uid", 10);
}

/* A pipe carries only the numbers of the collector's own descriptors. */
static struct control_passed take(struct traced traced, struct control_passed passed,
                                  bool is_wanted) {
    if (!is_wanted)
        return CONTROL_NOTHING_PASSED;
    return (struct control_passed){
        .in = proc_open_descriptor(traced.collector_pid, passed.in, O_RDONLY),
        .out = proc_open_descriptor(traced.collector_pid, passed.out, O_WRONLY)};
}

const struct transport pipe_transport = {
    .list = list_collectors, .send = send_request, .find_peer = find_peer, .take = take};
