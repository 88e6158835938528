#include "base/proc.h"

#include "base/files.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int proc_open(int pid, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, flags | O_CLOEXEC);
}

static const char *status_field(int pid, const char *key, struct buffer *status) {
    char path[32] = "/proc/self/status", label[32];
    if (pid != PROC_SELF)
        snprintf(path, sizeof path, "/proc/%d/status", pid);
    snprintf(label, sizeof label, "\n%s:\t", key);
    file_read(AT_FDCWD, path, status);
    const char *at = strstr(buffer_text(status), label);
    return at ? at + strlen(label) : NULL;
}

int64_t proc_status_number(int pid, const char *key, int base) {
    struct buffer status = {0};
    const char *value = status_field(pid, key, &status);
    int64_t number = value ? (int64_t)strtoull(value, NULL, base) : -1;
    VEC_FREE(status);
    return number;
}

static bool have_same_line(int pid, int other, const char *key) {
    struct buffer first = {0}, second = {0};
    const char *a = status_field(pid, key, &first);
    const char *b = status_field(other, key, &second);
    bool is_same = a && b && !strncmp(a, b, strcspn(a, "\n") + 1);
    VEC_FREE(first);
    VEC_FREE(second);
    return is_same;
}

bool proc_ranks_with(int pid, int other) {
    return have_same_line(pid, other, "Uid") && have_same_line(pid, other, "Gid") &&
           !(proc_status_number(pid, "CapPrm", 16) & ~proc_status_number(other, "CapPrm", 16));
}

int proc_inner_pid(int pid) {
    struct buffer status = {0};
    char *at = (char *)status_field(pid, "NSpid", &status);
    int inner = status.count ? pid : -1;
    while (at && *at >= '0' && *at <= '9') {
        inner = (int)strtol(at, &at, 10);
        at += *at == '\t';
    }
    VEC_FREE(status);
    return inner;
}

bool proc_differs_in(int proc_fd, const char *link) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/%s", link);
    struct stat own, theirs;
    return !fstatat(proc_fd, link, &theirs, 0) && !stat(path, &own) &&
           (own.st_dev != theirs.st_dev || own.st_ino != theirs.st_ino);
}

bool proc_has_other_files(int proc_fd) {
    return proc_differs_in(proc_fd, "root") || proc_differs_in(proc_fd, "ns/mnt");
}

void proc_volunteer_for_oom_kill(void) {
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    file_write_all(fd, "1000", 4);
    close(fd);
}

static bool stat_pid_namespace(int pid, struct stat *status) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    return !stat(path, status);
}

bool proc_share_pids(int pid, int other) {
    struct stat first, second;
    if (!stat_pid_namespace(pid, &first) || !stat_pid_namespace(other, &second))
        return false;
    return first.st_ino == second.st_ino;
}

static bool is_pipe_or_memfd(int fd) {
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) || fstatfs(fd, &system))
        return false;
    if (system.f_type == PIPEFS_MAGIC)
        return true;
    return system.f_type == TMPFS_MAGIC && S_ISREG(status.st_mode) && !status.st_nlink;
}

int proc_open_descriptor(int pid, int descriptor, int mode) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    int held = open(path, O_PATH | O_CLOEXEC);
    if (held < 0)
        return -1;
    errno = EBADF; /* the cause, if it is a file of another kind */
    snprintf(path, sizeof path, "/proc/self/fd/%d", held);
    int fd = -1;
    if (is_pipe_or_memfd(held))
        fd = open(path, mode | O_NONBLOCK | O_CLOEXEC);
    close(held);
    return fd;
}

int proc_pid_behind(int pid, int descriptor) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, descriptor);
    struct buffer text = {0};
    file_read(AT_FDCWD, path, &text);
    const char *field = strstr(buffer_text(&text), "\nPid:\t");
    long found = 0;
    if (field)
        found = strtol(field + strlen("\nPid:\t"), NULL, 10);
    VEC_FREE(text);
    return (int)MAX(found, 0);
}

struct proc_name proc_name(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    struct buffer line = {0};
    struct proc_name name = {0};
    if (file_read(AT_FDCWD, path, &line) && line.count)
        snprintf(name.text, sizeof name.text, "%.*s", (int)line.count - 1, line.items);
    VEC_FREE(line);
    return name;
}

char *proc_read_command(int proc_fd, char *name, size_t name_size) {
    struct buffer text = {0};
    file_read(proc_fd, "cmdline", &text);
    /* A program that rewrites its title, as in "redis-server /run/r.sock", starts with its name. */
    struct buffer own = {0};
    file_read(proc_fd, "comm", &own);
    char *word = strndupa(buffer_text(&text), strcspn(text.items, " :") % PATH_MAX);
    bool is_title = strchr(text.items, ' ') && own.count > 1 &&
                    !strncmp(text_basename(word), own.items, own.count - 1);
    VEC_FREE(own);
    text_make_file_name(text_basename(is_title ? word : text.items), name, name_size);
    for (size_t i = 0; i + 1 < text.count; i++)
        if (!text.items[i])
            text.items[i] = ' ';
    return buffer_text(&text);
}

int64_t proc_started_ms(int pid) {
    enum { FIELDS_FROM_NAME = 20 };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    struct buffer line = {0};
    file_read(AT_FDCWD, path, &line);
    const char *at = strrchr(buffer_text(&line), ')');
    for (int i = 0; at && i < FIELDS_FROM_NAME; i++)
        at = strchr(at + 1, ' ');
    int64_t ticks = at ? strtoll(at, NULL, 10) : 0;
    VEC_FREE(line);
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

char proc_state(int pid) {
    struct buffer status = {0};
    const char *value = status_field(pid, "State", &status);
    char state = *text_or(value, "");
    VEC_FREE(status);
    return state;
}

static int by_number(const void *left, const void *right) {
    return ORDER(*(const int *)left, *(const int *)right);
}

static struct tid_list numbers_in(const char *path) {
    struct tid_list numbers = {0};
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name >= '1' && *entry->d_name <= '9')
            VEC_PUSH(numbers, (int)strtol(entry->d_name, NULL, 10));
    if (folder)
        closedir(folder);
    VEC_SORT(numbers, by_number);
    return numbers;
}

struct tid_list proc_everyone(void) {
    return numbers_in("/proc");
}

struct tid_list proc_threads(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return numbers_in(path);
}

bool proc_explain_ptrace_refusal(int tid, struct error *err) {
    enum { YAMA_NO_ATTACH = 3 }; /* the scope that binds root too */
    int64_t tracer = proc_status_number(tid, "TracerPid", 10);
    int64_t owner = proc_status_number(tid, "Uid", 10);
    struct buffer text = {0};
    file_read(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &text);
    long scope = strtol(buffer_text(&text), NULL, 10);
    VEC_FREE(text);
    if (tracer > 0)
        return error_set(err, "a debugger (pid %lld) holds it; detach that first",
                         (long long)tracer);
    if (geteuid() && owner != geteuid())
        return error_set(err,
                         "permission denied: it belongs to uid %lld; run as that user or as root",
                         (long long)owner);
    if (scope >= YAMA_NO_ATTACH || (scope && geteuid()))
        return error_set(err, "permission denied: kernel.yama.ptrace_scope is %ld; %s", scope,
                         scope >= YAMA_NO_ATTACH ? "only a reboot can lower that"
                                                 : "run as root, or lower it with sysctl");
    return error_set(err, "permission denied: it has changed its ids or made itself undumpable, or "
                          "a sandbox forbids ptrace; run as root with CAP_SYS_PTRACE");
}

bool proc_is_gone(int tid) {
    char state = proc_state(tid);
    return !state || state == 'Z' || state == 'X';
}

bool proc_await_death(int pid_fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = pid_fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

bool proc_waits_for_signal(int tid, int signal) {
    char path[32];
    struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/wchan", tid);
    file_read(AT_FDCWD, path, &text);
    bool waits = strstr(buffer_text(&text), "sigtimedwait");
    text.count = 0;
    snprintf(path, sizeof path, "/proc/%d/syscall", tid);
    file_read(AT_FDCWD, path, &text);
    char *at = buffer_text(&text);
    if (*at && strtol(at, &at, 10) == SYS_rt_sigtimedwait) {
        uint64_t set = UINT64_MAX;
        int fd = proc_open(tid, "mem", O_RDONLY); /* which never waits for a userfaultfd */
        (void)!pread(fd, &set, sizeof set, (off_t)strtoull(at, NULL, 16));
        close(fd);
        waits = set >> (signal - 1) & 1;
    }
    VEC_FREE(text);
    return waits;
}
