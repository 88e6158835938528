/* mtrace-collector: follows one traced process. The shim starts it; see protocol/launch.h. */
#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/rights.h"
#include "base/text.h"
#include "collector/control/exit.h"
#include "collector/control/main_loop.h"
#include "collector/control/requests.h"
#include "collector/process/runtime_files.h"
#include "collector/process/service.h"
#include "scan/driver.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* The places of the arguments that the shim gives us. */
enum { ARG_PID = 1, ARG_SHM_ID, ARG_UNIT_COUNT, ARG_FLAGS, ARG_PROTOCOL, ARG_COUNT };

static void leave_the_programs_state_behind(int snapshot_signal) {
    file_close_from(LAUNCH_FD_END);
    for (int fd = 0; fd < LAUNCH_FD_POOL; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    umask(umask(0) | S_IWGRP | S_IWOTH);
    static const int limits[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (!getrlimit(limits[i], &limit))
            setrlimit(limits[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    /* A service manager signals every process of a service. We end when the program has. */
    static const int ignored[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                  SIGPIPE, SIGXFSZ, SIGTTOU, SIGCHLD, SIGALRM};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    if (snapshot_signal)
        signal(snapshot_signal, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    mallopt(M_ARENA_MAX, 1); /* each further arena takes 64 MiB of RLIMIT_AS */
    /* A fixed threshold, or growing tables leave holes in the heap that stay resident. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Fills in all but the program's identity. */
static bool read_arguments(char **argv, int pid, struct program *program, struct error *err) {
    if (strcmp(argv[ARG_PROTOCOL], PROTOCOL_ID) != 0)
        return error_set(err, "libmtrace.so is of another version; install the two together");
    const char *unused;
    if (settings_load(&program->settings, environ, &unused) || !program->settings.dir || chdir("/"))
        return error_set(err, "its settings are not valid");
    program->flags = (unsigned)strtoul(argv[ARG_FLAGS], NULL, 10);
    if (program->flags & LAUNCH_DESCENDANT) {
        program->first_pid = program->settings.family.first_pid;
        program->first_collector_pid = program->settings.family.first_collector_pid;
    } else {
        program->first_pid = pid;
        program->first_collector_pid = getpid();
    }
    program->started_unix_ms = now_ms_on(CLOCK_REALTIME);
    program->origin_ms = now_ms();
    return true;
}

static struct process_block *map_first_block(char **argv, struct pool *pool) {
    int shm_id = (int)strtol(argv[ARG_SHM_ID], NULL, 10);
    struct pool_handle handle = {.fd = shm_id < 0 ? LAUNCH_FD_POOL : -1,
                                 .shm_id = shm_id,
                                 .unit_count = (uint32_t)strtoul(argv[ARG_UNIT_COUNT], NULL, 10)};
    if (!pool_open(pool, &handle))
        return NULL;
    return pool_map(pool, POOL_FIRST_PROCESS_UNIT, sizeof(struct process_block));
}

/* The owner of the first traced process must hear at once if it can have no files. */
static void leave_the_programs_files(struct collector *collector) {
    int program_stderr = dup(STDERR_FILENO);
    log_leave_programs_files();
    struct error err;
    if (!(collector->process.program.flags & LAUNCH_DESCENDANT) &&
        !output_dir_open(collector->dir, &err)) {
        struct buffer line = {0};
        text_add_safe(&line, err.text);
        dprintf(program_stderr, "mtrace: %s; no snapshot can be written until that changes\n",
                buffer_text(&line));
        VEC_FREE(line);
    }
    close(program_stderr);
}

static bool give_up_rights(struct process *process, struct error *err) {
    struct rights theirs = rights_of_process(process->remote.proc_fd);
    if (!rights_keep_for_tracing(&theirs, process->program.settings.dir))
        return error_errno(err, "cannot give up the rights that it does not need");
    return true;
}

static bool start(char **argv, struct collector **collector, struct error *err) {
    int pid = (int)strtol(argv[ARG_PID], NULL, 10);
    struct program program = {0};
    if (!read_arguments(argv, pid, &program, err))
        return false;
    leave_the_programs_state_behind(program.settings.signal);
    struct process_block *block = map_first_block(argv, &program.pool);
    if (!block)
        return error_errno(err, "cannot map the shared memory");
    struct stat pool;
    if (!fstat(LAUNCH_FD_POOL, &pool) && S_ISREG(pool.st_mode))
        program.pool_inode = pool.st_ino;
    close(LAUNCH_FD_POOL);
    if (program.flags & LAUNCH_FORKING_SERVICE)
        program.may_hide_main_pid = !service_step_aside();
    program.is_nested = proc_differs_in(LAUNCH_FD_PROC, "ns/pid");
    program.files = module_files_new(program.flags & LAUNCH_OUTSIDE);
    struct remote remote =
        remote_adopt(pid, LAUNCH_FD_PROC, openat(LAUNCH_FD_PROC, "maps", O_RDONLY | O_CLOEXEC));
    *collector = collector_new(&program, remote, block, POOL_FIRST_PROCESS_UNIT, NULL);
    if ((*collector)->process.pid_fd < 0 && errno == ESRCH) /* it was killed as it started */
        _exit(0);
    if ((*collector)->process.pid_fd < 0)
        return error_errno(err,
                           "it needs Linux 5.3 or later, and no sandbox that forbids pidfd_open");
    process_read_identity(&(*collector)->process);
    runtime_files_prepare(&(*collector)->process);
    leave_the_programs_files(*collector);
    if (program.flags & LAUNCH_OUTSIDE && !give_up_rights(&(*collector)->process, err))
        return false;
    collector_start(*collector);
    int self = getpid();
    if (write(LAUNCH_FD_READY, &self, sizeof self) <= 0 || close(LAUNCH_FD_READY))
        return error_errno(err, "cannot answer the program");
    return true;
}

/* After an exec, the new program waits for the keeper to end (see preload/process/launch.c). That
 * would take as long as our descendants live, and the program may have lost the right to kill it.
 */
static void dismiss_keeper(void) {
    int parent = getppid();
    if (!strcmp(proc_name(parent).text, KEEPER_NAME) && parent == getppid())
        kill(parent, SIGKILL);
}

static bool has_descendants(void) {
    return waitpid(-1, NULL, WNOHANG) >= 0;
}

/* The collectors of forked children stay our descendants, since Yama lets only those of the one
 * named by PR_SET_PTRACER read the program. To wait for them, we execute ourselves
 * again, which frees the model. */
static int outlive_descendants(bool is_original) {
    if (is_original && has_descendants())
        execl("/proc/self/exe", "mtrace-collector", "--wait", (char *)NULL);
    return 0;
}

static _Noreturn void scan_for_parent(int pid) {
    prctl(PR_SET_NAME, "mtrace-scan");
    file_close_from(SCANNER_FD_PROC + 1);
    mallopt(M_ARENA_MAX, 1);
    struct remote remote =
        remote_adopt(pid, SCANNER_FD_PROC, openat(SCANNER_FD_PROC, "maps", O_RDONLY | O_CLOEXEC));
    /* Its main thread may have ended. While its folder has entries, the pid is still its own. */
    if (!remote_has_memory(&remote) && !faccessat(SCANNER_FD_PROC, "task", F_OK, 0))
        remote = remote_open(pid);
    remote_hold_memory(&remote);
    struct channel channel = {.in_fd = SCANNER_FD_CHANNEL,
                              .out_fd = SCANNER_FD_CHANNEL,
                              .peer_pid = getppid(),
                              .deadline_ms = INT64_MAX};
    _exit(!scan_for_collector(channel, &remote, NULL, true, &(struct error){0}));
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], SCANNER_FLAG))
        scan_for_parent((int)strtol(argv[2], NULL, 10));
    if (argc == 2 && !strcmp(argv[1], "--wait")) {
        prctl(PR_SET_NAME, "mtrace-wait");
        while (wait(NULL) >= 0 || errno == EINTR)
            continue;
        return 0;
    }
    if (argc != ARG_COUNT || fcntl(LAUNCH_FD_READY, F_GETFD) < 0) {
        fputs("mtrace-collector is started by libmtrace.so. See `mtracer --help`.\n", stderr);
        return 2;
    }
    struct error err;
    struct collector *collector;
    if (!start(argv, &collector, &err)) {
        fprintf(stderr, "mtrace: collector: %s\n", err.text);
        return 2;
    }
    int original_pid = getpid();
    collector = main_loop_run(collector);
    if (collector->process.ending == ENDING_EXEC && has_descendants())
        dismiss_keeper();
    if (collector->process.program.may_hide_main_pid && has_descendants())
        log_line(collector->log, LOG_ONLY,
                 "if this is a service of Type=forking, systemd cannot guess its main process now; "
                 "give it PIDFile= or Delegate=yes");
    exit_finish(collector); /* still listening, so that whoever waits for the files can find us */
    runtime_files_remove(&collector->process);
    requests_finish(collector);
    collector_close(collector);
    _exit(outlive_descendants(getpid() == original_pid));
}
