/* mtrace-collector: follows one traced process. The shim starts it; see protocol/launch.h. */
#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "collector/drain.h"
#include "collector/output.h"
#include "collector/process.h"
#include "collector/requests.h"
#include "collector/schedule.h"
#include "collector/server.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { BUSY_NAP_US = 5000, IDLE_NAP_US = 1000000, FIRST_IDLE_NAP_US = 1000 };

static void leave_the_programs_state_behind(void) {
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
    if (process.settings.signal)
        signal(process.settings.signal, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    mallopt(M_ARENA_MAX, 1); /* each further arena takes 64 MiB of RLIMIT_AS */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool start(char **argv, struct error *err) {
    if (strcmp(argv[5], PROTOCOL_ID) != 0)
        return error_set(err, "libmtrace.so is of another version; install the two together");
    const char *unused;
    if (settings_load(&process.settings, environ, &unused) || !process.settings.dir || chdir("/"))
        return error_set(err, "its settings are not valid");
    leave_the_programs_state_behind();
    int pid = (int)strtol(argv[1], NULL, 10);
    struct pool_handle pool = {LAUNCH_FD_POOL, (int)strtol(argv[2], NULL, 10),
                               (uint32_t)strtoul(argv[3], NULL, 10)};
    pool.fd = pool.shm_id < 0 ? pool.fd : -1;
    process.flags = (unsigned)strtoul(argv[4], NULL, 10);
    struct process_block *block =
        pool_open(&process.pool, &pool)
            ? pool_map(&process.pool, POOL_FIRST_PROCESS_UNIT, sizeof *block)
            : NULL;
    if (!block)
        return error_errno(err, "cannot map the shared memory");
    close(LAUNCH_FD_POOL);
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    process.started_unix_ms = wall.tv_sec * 1000 + wall.tv_nsec / 1000000;
    process.origin_ms = now_ms();
    heap.sample_bytes = (double)process.settings.sample_bytes;
    bool is_first = !(process.flags & LAUNCH_DESCENDANT);
    process.first_pid = is_first ? pid : process.settings.family.first_pid;
    process.first_collector_pid = is_first ? getpid() : process.settings.family.first_collector_pid;
    process_adopt(pid, LAUNCH_FD_PROC, openat(LAUNCH_FD_PROC, "maps", O_RDONLY | O_CLOEXEC), block,
                  POOL_FIRST_PROCESS_UNIT);
    process_read_identity();

    int program_stderr = dup(STDERR_FILENO);
    output_detach_from_program();
    if (is_first && !output_open(err)) {
        struct buffer line = {0};
        text_add_safe(&line, err->text);
        dprintf(program_stderr, "mtrace: %s; no snapshot can be written until that changes\n",
                buffer_text(&line));
        VEC_FREE(line);
    }
    close(program_stderr);
    schedule_start();
    server_start();
    int self = getpid();
    return (write(LAUNCH_FD_READY, &self, sizeof self) > 0 && !close(LAUNCH_FD_READY)) ||
           error_errno(err, "cannot answer the program");
}

static void nap(uint32_t doorbell, int64_t nap_us, bool is_idle) {
    struct process_block *block = process.block;
    block->collector_waiting = 1;
    if (is_idle) /* the next event rings, so that it is dated well */
        block->turn = TURN_COLLECTOR_ASLEEP;
    if (!is_idle || !drain_has_more())
        futex_wait(&block->doorbell, doorbell, nap_us);
    block->collector_waiting = 0;
}

static void follow_process(void) {
    for (int64_t idle_nap_us = FIRST_IDLE_NAP_US;;) {
        uint32_t doorbell = process.block->doorbell;
        int64_t run_id = process.run_id;
        bool had_requests = requests_take();
        uint64_t words = had_requests ? drain_round() : drain_step();
        requests_serve();
        int64_t due_ms = schedule_tick();
        bool look_closely = (!words && due_ms) || server_saw_death();
        if (look_closely && run_id == process.run_id && process_has_ended()) {
            drain_rest();
            if (run_id == process.run_id)
                return;
        }
        if (had_requests || !due_ms || run_id != process.run_id || words >= RING_WORDS / 4 ||
            drain_is_behind())
            continue;
        bool stirred = words || doorbell != process.block->doorbell || process.block->in_exec;
        idle_nap_us = stirred                         ? FIRST_IDLE_NAP_US
                      : idle_nap_us * 4 < IDLE_NAP_US ? idle_nap_us * 4
                                                      : IDLE_NAP_US;
        int64_t nap_us = words ? BUSY_NAP_US : idle_nap_us;
        nap(doorbell, due_ms < nap_us / 1000 ? due_ms * 1000 : nap_us, !words);
    }
}

/* The new program waits for our keeper to end, and may have lost the right to end it. */
static void dismiss_keeper(void) {
    int parent = getppid();
    if (!strcmp(proc_name(parent).text, KEEPER_NAME) && parent == getppid())
        kill(parent, SIGKILL);
}

static bool has_descendants(void) {
    return waitpid(-1, NULL, WNOHANG) >= 0;
}

/* The collectors of forked children stay our descendants, since Yama lets only those of the one
 * named by PR_SET_PTRACER read the program. A fresh image waits for them in no memory. */
static int outlive_descendants(bool is_original) {
    if (is_original && has_descendants())
        execl("/proc/self/exe", "mtrace-collector", "--wait", (char *)NULL);
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--wait")) {
        prctl(PR_SET_NAME, "mtrace-wait");
        while (wait(NULL) >= 0 || errno == EINTR)
            continue;
        return 0;
    }
    if (argc != 6 || fcntl(LAUNCH_FD_READY, F_GETFD) < 0) {
        fputs("mtrace-collector is started by libmtrace.so. See `mtracer --help`.\n", stderr);
        return 2;
    }
    struct error err;
    if (!start(argv, &err)) {
        fprintf(stderr, "mtrace: collector: %s\n", err.text);
        return 2;
    }
    int original_pid = getpid();
    follow_process();
    if (process.ending == ENDING_EXEC && has_descendants())
        dismiss_keeper();
    requests_finish();
    output_close();
    drain_recycle();
    _exit(outlive_descendants(getpid() == original_pid));
}
