#include "client/attach/seccomp.h"

#include "base/alloc.h"
#include "base/proc.h"
#include "remote/registers.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ADVICE "start it under `mtracer run`, or give --force"

/* What the loader and the shim call. */
#define CALL(name)                                                                                 \
    { SYS_##name, #name }
static const struct {
    int number;
    const char *name;
} needed[] = {CALL(memfd_create), CALL(ftruncate),      CALL(fcntl),    CALL(openat),
              CALL(read),         CALL(close),          CALL(fstat),    CALL(newfstatat),
              CALL(mmap),         CALL(mremap),         CALL(mprotect), CALL(madvise),
              CALL(munmap),       CALL(futex),          CALL(prctl),    CALL(prlimit64),
              CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(getpid),   CALL(gettid)};

static int64_t filter_count(int pid) {
    int64_t count = proc_status_number(pid, "Seccomp_filters", 10); /* since Linux 5.9 */
    if (count >= 0)
        return count;
    return proc_status_number(pid, "Seccomp", 10) > 0;
}

/* A filter that we are under ourselves is a container's, and lets us do all that we need. */
static bool has_only_our_filters(int pid) {
    return proc_status_number(pid, "Seccomp", 10) != SECCOMP_MODE_STRICT &&
           filter_count(pid) <= filter_count(getpid());
}

bool seccomp_allows_attach(int pid, struct error *err) {
    if (has_only_our_filters(pid))
        return true;
    return error_set(
        err, "it has a seccomp filter, which may kill it for starting the collector; " ADVICE
             " if the filter allows clone, execve and memfd_create");
}

static bool is_true(struct sock_filter test, uint32_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ:
        return value == test.k;
    case BPF_JGT:
        return value > test.k;
    case BPF_JGE:
        return value >= test.k;
    default: /* BPF_JSET */
        return value & test.k;
    }
}

bool seccomp_is_survived(const struct sock_filter *filter, size_t length, int number) {
    const struct seccomp_data call = {.nr = number, .arch = processor.audit_arch};
    uint32_t value = 0;
    for (size_t next = 0; next < length;) {
        const struct sock_filter *at = &filter[next++];
        uint32_t action = at->k & SECCOMP_RET_ACTION_FULL;
        if (at->code == (BPF_RET | BPF_K))
            return action != SECCOMP_RET_KILL_PROCESS && action > SECCOMP_RET_TRAP;
        if (at->code == (BPF_LD | BPF_W | BPF_ABS) && at->k <= sizeof call - sizeof value)
            memcpy(&value, (const char *)&call + at->k, sizeof value);
        else if (at->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= at->k;
        else if (at->code == (BPF_JMP | BPF_JA))
            next += at->k;
        else if (BPF_CLASS(at->code) == BPF_JMP && BPF_SRC(at->code) == BPF_K)
            next += is_true(*at, value) ? at->jt : at->jf;
        else
            return false;
    }
    return false;
}

/* An engine gives a container one filter, which its pid 1 has too. */
static bool has_only_its_containers_filter(int tid) {
    int first = (int)proc_status_number(tid, "Tgid", 10);
    while (first > 1 && proc_inner_pid(first) != 1)
        first = (int)proc_status_number(first, "PPid", 10);
    return first > 1 && filter_count(tid) == filter_count(first) &&
           filter_count(tid) == filter_count(getpid()) + 1;
}

bool seccomp_allows_attach_from_outside(int tid, struct error *err) {
    static struct sock_filter filter[BPF_MAXINSNS];
    if (has_only_our_filters(tid))
        return true;
    long index = 0;
    for (;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);
        if (length <= 0)
            break;
        for (size_t i = 0; i < COUNT_OF(needed); i++)
            if (!seccomp_is_survived(filter, (size_t)length, needed[i].number))
                return error_set(err, "its seccomp filter would kill it for calling %s; " ADVICE,
                                 needed[i].name);
    }
    bool has_read_filters = index > 0; /* which takes CAP_SYS_ADMIN */
    if (has_read_filters || has_only_its_containers_filter(tid))
        return true;
    return error_set(
        err, "it has a seccomp filter, which only root can read, and which may kill it; " ADVICE
             " if the filter allows memfd_create");
}
