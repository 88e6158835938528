/* A JVM takes commands on a socket in its /tmp. It opens that when it gets SIGQUIT and finds a file
 * that asks for it. That signal ends a process that does not handle it, and makes a JVM with no
 * such service print all its threads, so it is sent only where neither can happen. */
#include "client/runtimes/jvm.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { START_PATIENCE_MS = 3000, ANSWER_PATIENCE_S = 10, POLL_MS = 10 };

struct jvm {
    int pid, inner_pid;
    int tmp_fd; /* its /tmp */
    uid_t uid;
    gid_t gid;
};

static bool file_has(int folder_fd, const char *name, const char *text) {
    struct buffer contents = {0};
    bool has = file_read(folder_fd, name, &contents) && contents.count &&
               memmem(contents.items, contents.count, text, strlen(text));
    VEC_FREE(contents);
    return has;
}

static bool process_has(int pid, const char *name, const char *text) {
    int proc_fd = proc_open(pid, ".", O_PATH);
    bool has = file_has(proc_fd, name, text);
    close(proc_fd);
    return has;
}

static bool open_jvm(struct jvm *jvm, int pid) {
    int root_fd = proc_open(pid, "root", O_PATH);
    *jvm = (struct jvm){.pid = pid,
                        .inner_pid = proc_inner_pid(pid),
                        .tmp_fd = file_open_beneath(root_fd, "/tmp", O_PATH | O_DIRECTORY),
                        .uid = (uid_t)proc_status_number(pid, "Uid", 10),
                        .gid = (gid_t)proc_status_number(pid, "Gid", 10)};
    close(root_fd);
    return jvm->tmp_fd >= 0;
}

/* An empty file that only the JVM's user may use. False if that name is taken. */
static bool make_file(const struct jvm *jvm, const char *name) {
    int fd = openat(jvm->tmp_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_PRIVATE);
    if (fd < 0)
        return false;
    bool ok = jvm->uid == geteuid() || !fchown(fd, jvm->uid, jvm->gid);
    close(fd);
    if (!ok)
        unlinkat(jvm->tmp_fd, name, 0);
    return ok;
}

static bool has_thread_named(int pid, const char *name) {
    struct tid_list threads = proc_threads(pid);
    bool has = false;
    VEC_EACH (tid, threads)
        has |= text_same(proc_name(*tid).text, name);
    VEC_FREE(threads);
    return has;
}

/* Flags may also come from a file, so one that names any is not asked. */
static bool may_signal(int pid) {
    static const char *const doubts[] = {"+DisableAttachMechanism",
                                         "-XX:Flags=", "-XX:VMOptionsFile=", "-Xrs",
                                         "+ReduceSignalUsage"};
    for (size_t i = 0; i < COUNT_OF(doubts); i++)
        if (process_has(pid, "cmdline", doubts[i]) || process_has(pid, "environ", doubts[i]))
            return false;
    struct buffer command = {0};
    int proc_fd = proc_open(pid, ".", O_PATH);
    bool has_argument_file = !file_read(proc_fd, "cmdline", &command) ||
                             (command.count && memmem(command.items, command.count, "\0@", 2));
    close(proc_fd);
    VEC_FREE(command);
    int64_t caught = proc_status_number(pid, "SigCgt", 16);
    return !has_argument_file && caught > 0 && caught >> (SIGQUIT - 1) & 1 &&
           has_thread_named(pid, "Signal Dispatch") && has_thread_named(pid, "Common-Cleaner");
}

/* -1 unless the JVM itself listens there. */
static int connect_to(const struct jvm *jvm) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[32];
    struct stat status;
    snprintf(name, sizeof name, ".java_pid%d", jvm->inner_pid);
    int place_fd = openat(jvm->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (place_fd < 0)
        return -1;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place_fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = ANSWER_PATIENCE_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct ucred peer;
    bool ok = !fstat(place_fd, &status) && S_ISSOCK(status.st_mode) && status.st_uid == jvm->uid &&
              !connect(fd, (struct sockaddr *)&address, sizeof address) &&
              !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
              peer.pid == jvm->pid;
    close(place_fd);
    if (ok)
        return fd;
    close(fd);
    return -1;
}

static int start_listener(const struct jvm *jvm) {
    char name[32];
    snprintf(name, sizeof name, ".attach_pid%d", jvm->inner_pid);
    if (has_thread_named(jvm->pid, "Attach Listener") || !may_signal(jvm->pid) ||
        !make_file(jvm, name))
        return -1;
    int fd = -1;
    int64_t end_ms = now_ms() + START_PATIENCE_MS;
    for (bool is_sent = !kill(jvm->pid, SIGQUIT); is_sent && fd < 0 && now_ms() < end_ms;) {
        sleep_ms(POLL_MS);
        fd = connect_to(jvm);
    }
    unlinkat(jvm->tmp_fd, name, 0);
    return fd;
}

bool jvm_write_map(int pid) {
    /* The protocol's version, and a command with its three arguments. */
    static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
    struct jvm jvm;
    if (!has_thread_named(pid, "VM Thread") || !process_has(pid, "maps", "/libjvm.so") ||
        !open_jvm(&jvm, pid))
        return false;
    int fd = connect_to(&jvm);
    if (fd < 0)
        fd = start_listener(&jvm);
    bool is_new = fd >= 0 && make_file(&jvm, text_basename(perf_map_path(jvm.inner_pid).text));
    char answer[256];
    if (fd >= 0 && send(fd, request, sizeof request, MSG_NOSIGNAL) == sizeof request)
        while (read(fd, answer, sizeof answer) > 0)
            continue;
    if (fd >= 0)
        close(fd);
    close(jvm.tmp_fd);
    return is_new;
}

void jvm_remove_map(int pid) {
    struct jvm jvm;
    if (!open_jvm(&jvm, pid))
        return;
    unlinkat(jvm.tmp_fd, text_basename(perf_map_path(jvm.inner_pid).text), 0);
    close(jvm.tmp_fd);
}
