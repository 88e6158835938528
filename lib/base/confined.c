#include "base/confined.h"

#include "base/files.h"
#include "base/proc.h"
#include "base/pulse.h"
#include "base/syscall_filter.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SILENCE_MS = 30000,
    USUAL_WORK_SECONDS = 300,
    PIECE_BYTES = 1 << 20,
    WATCHER_STACK_BYTES = 256 << 10
};
#define MESSAGE_LIMIT_BYTES (1ULL << 32)

enum message_kind { MESSAGE_DATA, MESSAGE_FAILURE, MESSAGE_OPEN };

struct head {
    uint64_t kind, size;
};

static struct confined parent; /* zeroed unless we are a child */

const struct confined *confined_parent(void) {
    return parent.pid ? &parent : NULL;
}

static bool send_all(int fd, const void *data, size_t size) {
    for (const char *at = data; size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(fd, at, size, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        at += sent;
        size -= (size_t)sent;
    }
    return true;
}

static bool send_message(int fd, enum message_kind kind, const void *data, size_t size) {
    return send_all(fd, &(struct head){kind, size}, sizeof(struct head)) &&
           send_all(fd, data, size);
}

bool confined_send(const struct confined *other, const void *data, size_t size) {
    return send_message(other->fd, MESSAGE_DATA, data, size);
}

static bool receive_all(const struct confined *other, void *data, size_t size, struct error *err) {
    for (char *at = data; size;) {
        struct pulse pulse = {.pid = other->pid, .patience_ms = SILENCE_MS};
        if (other != &parent && !pulse_await(&pulse, other->fd, POLLIN))
            return error_set(err, "the process that reads its binaries is stopped or stuck");
        ssize_t got = TEMP_FAILURE_RETRY(recv(other->fd, at, size, 0));
        if (got <= 0)
            return error_set(err,
                             "the process that reads its binaries has died: one of them may be "
                             "damaged, or memory may have run out");
        at += got;
        size -= (size_t)got;
    }
    return true;
}

/* The buffer grows piece by piece, so a size that is only claimed takes no memory. */
static bool receive_body(const struct confined *other, uint64_t size, struct buffer *body,
                         struct error *err) {
    if (size > MESSAGE_LIMIT_BYTES)
        return error_set(err, "its result is larger than the limit of 4 GiB");
    for (body->count = 0; body->count < size;) {
        size_t piece = MIN(size - body->count, PIECE_BYTES);
        VEC_RESERVE(*body, body->count + piece);
        if (!receive_all(other, body->items + body->count, piece, err))
            return false;
        body->count += piece;
    }
    return true;
}

static void open_for(const struct confined *child, const char *name) {
    const struct confinement *confinement = &child->confinement;
    int fd = -1;
    if (confinement->open)
        fd = confinement->open(confinement, name);
    file_send(child->fd, "", 1, fd);
    if (fd >= 0)
        close(fd);
}

bool confined_receive(const struct confined *other, struct buffer *message, struct error *err) {
    for (;;) {
        struct head head;
        if (!receive_all(other, &head, sizeof head, err) ||
            !receive_body(other, head.size, message, err))
            return false;
        if (head.kind == MESSAGE_DATA)
            return true;
        if (head.kind != MESSAGE_OPEN)
            return error_set(err, "%.2000s", buffer_text(message));
        open_for(other, buffer_text(message));
    }
}

int confined_open(const char *name) {
    int fd = -1;
    if (parent.pid && send_message(parent.fd, MESSAGE_OPEN, name, strlen(name)))
        TEMP_FAILURE_RETRY(file_receive(parent.fd, &(char){0}, 1, 0, &fd));
    return fd;
}

/* A change of user clears the death signal, so this must be called again after one. */
static void die_with_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent.pid)
        _exit(1);
}

/* A parent that has given up rights of its own may be unable to kill us. */
static void *end_when_dismissed(void *unused) {
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = parent.fd, .events = POLLRDHUP}, 1, -1));
    _exit(1);
    return unused;
}

/* A small file can unpack to a thousand times its size. */
static void limit_memory(void) {
    rlim_t bytes = (rlim_t)proc_status_number(PROC_SELF, "VmData", 10) * 1024 +
                   (rlim_t)get_phys_pages() * (rlim_t)getpagesize() / 2;
    setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes});
}

bool confined_lock(struct error *err) {
    if (!parent.pid)
        return true;
    const struct confinement *confinement = &parent.confinement;
    proc_volunteer_for_oom_kill();
    rlim_t seconds = USUAL_WORK_SECONDS + (rlim_t)confinement->work_seconds;
    setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (!confinement->rights.is_as_ours && !confinement->has_own_budget)
        limit_memory();
    if (!rights_confine(&confinement->rights))
        return error_errno(err, "cannot give up our rights before reading its binaries");
    die_with_parent();
    bool is_still_root = !geteuid() && confinement->rights.uid;
    syscall_filter_install(!is_still_root);
    if (!confinement->rights.is_as_ours)
        thread_start(&(pthread_t){0}, WATCHER_STACK_BYTES, end_when_dismissed, NULL);
    return true;
}

void confined_close_others(const int *kept, size_t count) {
    if (!parent.pid)
        return;
    int highest = MAX(parent.fd, STDERR_FILENO);
    for (size_t i = 0; i < count; i++)
        if (kept[i] > highest)
            highest = kept[i];
    for (int fd = 0; fd < highest; fd++) {
        bool is_kept = fd == parent.fd || fd == STDERR_FILENO;
        for (size_t i = 0; i < count; i++)
            is_kept |= fd == kept[i];
        if (!is_kept)
            close(fd);
    }
    file_close_from(highest + 1);
}

static _Noreturn void be_child(confined_job *job, void *context) {
    prctl(PR_SET_NAME, "mtrace-parse");
    die_with_parent();
    struct buffer result = {0};
    struct error err;
    if (job(context, &result, &err))
        confined_send(&parent, result.items, result.count);
    else
        send_message(parent.fd, MESSAGE_FAILURE, err.text, strlen(err.text));
    _exit(0);
}

bool confined_start(struct confined *child, const struct confinement *confinement,
                    confined_job *job, void *context, struct error *err) {
    *child = (struct confined){.fd = -1, .confinement = *confinement};
    int own_pid = getpid();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_errno(err, "cannot start a process to read its binaries");
    int pid = fork();
    if (!pid) {
        close(ends[0]);
        parent = (struct confined){.pid = own_pid, .fd = ends[1], .confinement = *confinement};
        be_child(job, context);
    }
    if (pid > 0)
        child->pid = pid;
    else
        error_format_errno(err, "cannot start a process to read its binaries");
    close(ends[1]);
    child->fd = ends[0];
    return pid > 0;
}

void confined_end(struct confined *child) {
    if (child->fd >= 0) {
        shutdown(child->fd, SHUT_RDWR); /* a later child may have a copy */
        close(child->fd);
    }
    /* It is killed only while it is known to be ours. Where we have lost the right to do that, it
     * ends by itself, and we ignore SIGCHLD. */
    if (child->pid && !waitpid(child->pid, NULL, WNOHANG) && !kill(child->pid, SIGKILL))
        waitpid(child->pid, NULL, 0);
    *child = (struct confined){.fd = -1};
}

bool confined_run(const struct confinement *confinement, confined_job *job, void *context,
                  struct buffer *result, struct error *err) {
    struct confined child;
    bool ok = confined_start(&child, confinement, job, context, err) &&
              confined_receive(&child, result, err);
    confined_end(&child);
    return ok;
}
