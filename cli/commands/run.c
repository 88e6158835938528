/* mtracer run: starts a program under the shim, and waits for its files. */
#include "base/text.h"
#include "cli/args/processes.h"
#include "cli/args/view_options.h"
#include "cli/commands/run_summary.h"
#include "client/program.h"
#include "client/requests.h"
#include "client/runtimes/flags.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Exit statuses, as a shell has them. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static volatile sig_atomic_t child;

/* What the terminal sends reaches the program by itself. */
static void pass_on(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code <= 0 && info->si_pid != child && child > 0)
        kill(child, signal);
}

/* LD_PRELOAD would split a path at a space, so such a shim is found through LD_LIBRARY_PATH. */
static void add_to_library_path(struct arena *home, const char *shim) {
    const char *others = text_or(getenv("LD_LIBRARY_PATH"), "");
    int folder_bytes = (int)(text_basename(shim) - shim - 1);
    setenv("LD_LIBRARY_PATH",
           arena_printf(home, "%s%s%.*s", others, *others ? ":" : "", folder_bytes, shim), 1);
}

static bool preload(struct arena *home, const char *shim, struct error *err) {
    if (strchr(shim, ':'))
        return error_set(err, "the loader cannot take the path %s, which has a colon in it", shim);
    const char *libraries = shim;
    if (strchr(shim, ' ')) {
        add_to_library_path(home, shim);
        libraries = text_basename(shim);
    }
    const char *others = getenv("LD_PRELOAD");
    if (others && *others)
        libraries = arena_printf(home, "%s:%s", libraries, others);
    setenv("LD_PRELOAD", libraries, 1);
    return true;
}

static bool prepare_environment(struct arguments *arguments, struct settings *settings,
                                struct error *err) {
    const char *program = program_find(&arguments->arena, arguments->operands.items[0]);
    const char *shim = program_find_shim(&arguments->arena, program, err);
    if (!shim || !settings_from_arguments(arguments, settings, err))
        return false;
    setenv(RUNNER_VARIABLE, arena_printf(&arguments->arena, "%d", getpid()), 1);
    if (settings->only) /* the programs that match may each start somewhere else */
        program_pin_dir(&arguments->arena, settings);
    /* A gate must see the short-lived too: the program may be behind a wrapper. */
    if (arguments_value(arguments, OPTION_FAIL_OVER)) {
        if (settings->disk_bytes)
            return error_set(
                err, "--fail-over cannot go with MTRACE_DISK, which may remove what it must judge");
        setenv("MTRACE_CHILDREN", "all", 0);
    }
    return preload(&arguments->arena, shim, err);
}

/* Returns once the program has replaced the child. */
static bool start(const char *path, char **argv, int snapshot_signal, struct error *err) {
    const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, snapshot_signal};
    int report[2]; /* carries errno from a child whose exec has failed */
    sigset_t all, before;
    sigfillset(&all);
    if (pipe2(report, O_CLOEXEC))
        return error_errno(err, "cannot run %s", path);
    sigprocmask(SIG_SETMASK, &all, &before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    child = fork();
    if (!child) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(path, argv);
        bool is_reported = write(report[1], &errno, sizeof errno) > 0;
        _exit(is_reported ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
    }
    int cause = child < 0 ? errno : 0;
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaction(passed_on[i],
                  &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART},
                  NULL);
    close(report[1]);
    if (read(report[0], &cause, sizeof cause) > 0)
        waitpid(child, NULL, 0);
    close(report[0]);
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    if (cause)
        return error_errno(err, "cannot run %s", path);
    return true;
}

static bool is_traceable(const char *name, const char *path, struct error *err) {
    if (!path) {
        bool is_here = !access(name, X_OK);
        return error_set(err, "cannot run %s: it is not on PATH%s", name,
                         is_here ? "; for the one in this folder, put ./ before it" : "");
    }
    if (!program_can_load_shim(path, err) || !program_honours_preload(path, err))
        return error_wrap(err, "cannot trace %s", path);
    return true;
}

/* Gives the command, ended by NULL. */
static struct word_list add_runtime_flags(struct arguments *arguments, const char *path) {
    struct word_list command = {0};
    VEC_EACH (word, arguments->operands)
        VEC_PUSH(command, *word);
    struct runtime_flags flags = {0};
    if (!arguments_value(arguments, OPTION_NO_RUNTIME_FLAGS))
        flags = runtime_flags_add(&arguments->arena, path, &command,
                                  arguments_value(arguments, OPTION_RUNTIME_FLAGS));
    if (flags.title)
        complain("for the names of functions in %s, added %s; --no-runtime-flags leaves them out",
                 flags.title, flags.added);
    VEC_PUSH(command, NULL);
    return command;
}

static int run_program(struct arguments *arguments, struct view *view, struct error *err) {
    struct arena *home = &arguments->arena;
    struct settings settings;
    const char *name = arguments->operands.items[0];
    const char *path = program_find(home, name);
    struct timespec since;
    clock_gettime(CLOCK_REALTIME_COARSE, &since);
    if (!is_traceable(name, path, err) || !prepare_environment(arguments, &settings, err))
        return STATUS_FAILED;
    struct word_list command = add_runtime_flags(arguments, path);
    bool is_started = start(path, (char **)command.items, settings.signal, err);
    VEC_FREE(command);
    if (!is_started)
        return STATUS_FAILED;
    int pid = child;
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child = 0;
    client_await_files(pid);
    client_await_ended_descendants();
    struct run run = {
        .arguments = arguments, .settings = &settings, .view = view, .pid = pid, .started = since};
    if (arguments_value(arguments, OPTION_FAIL_OVER))
        run.still_running = client_settle_descendants(settings.leaks);
    int own_status = run_summarise(&run);
    VEC_FREE(run.still_running);
    if (WIFSIGNALED(status))
        return EXIT_SIGNAL_BASE + WTERMSIG(status);
    if (WEXITSTATUS(status))
        return WEXITSTATUS(status);
    return own_status;
}

int run_main(struct arguments *arguments, struct error *err) {
    return view_run(arguments, run_program, err);
}
