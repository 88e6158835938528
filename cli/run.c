/* mtracer run: starts a program under the shim, waits for its files, and sums them up. */
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/program.h"
#include "cli/view_options.h"
#include "protocol/settings.h"
#include "report/reports.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SUMMARY_ROWS = 5 };

static volatile sig_atomic_t child;

/* What the terminal sends reaches the program by itself. */
static void pass_on(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code <= 0 && info->si_pid != child && child > 0)
        kill(child, signal);
}

static bool prepare_environment(struct arguments *arguments, struct settings *settings,
                                struct error *err) {
    const char *shim = program_find_shim(&arguments->arena, err), *others = getenv("LD_PRELOAD");
    if (!shim || !program_apply_settings(arguments, settings, err))
        return false;
    if (strpbrk(shim, " :")) { /* LD_PRELOAD would split the path there */
        const char *path = getenv("LD_LIBRARY_PATH"), *name = text_basename(shim);
        if (strchr(shim, ':'))
            return error_set(err, "the loader cannot take the path %s, which has a colon in it",
                             shim);
        setenv("LD_LIBRARY_PATH",
               arena_printf(&arguments->arena, "%s%s%.*s", path ? path : "",
                            path && *path ? ":" : "", (int)(name - shim - 1), shim),
               1);
        shim = name;
    }
    setenv("LD_PRELOAD",
           others && *others ? arena_printf(&arguments->arena, "%s:%s", shim, others) : shim, 1);
    return true;
}

/* Returns once the program has replaced the child. */
static bool start(const char *path, char **argv, int snapshot_signal, struct error *err) {
    const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, snapshot_signal};
    int report[2], cause = 0;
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
        _exit(write(report[1], &errno, sizeof errno) > 0 ? 127 : 126);
    }
    cause = child < 0 ? errno : 0;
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
    return !cause || error_errno(err, "cannot run %s", path);
}

/* A killed program's files are written after its death. */
static void await_collectors(int pid) {
    struct traced_list list = client_list();
    struct control_reply reply;
    struct error ignored;
    VEC_EACH (traced, list)
        if (traced->pid == pid)
            client_ask(*traced, (struct control_request){.op = CONTROL_AWAIT_END}, &reply,
                       &ignored);
    VEC_FREE(list);
}

/* Of the directories made since the start, the newest of that pid; or of any, if `pid` is 0. */
static const char *newest_directory(struct arena *home, const char *base, int pid,
                                    struct timespec since) {
    struct buffer pattern = {0};
    for (const char *at = base ? base : ""; *at; at++)
        buffer_printf(&pattern, "%s%c", *at == '/' ? "" : "\\", *at);
    buffer_add_text(&pattern, base && !text_ends(base, "/") ? "/mtrace.*" : "mtrace.*");
    glob_t found = {0};
    glob(buffer_text(&pattern), GLOB_ONLYDIR, NULL, &found);
    const char *newest = NULL, *suffix = arena_printf(home, ".%d", pid);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        struct statx status;
        if ((pid && !text_ends(path, suffix) &&
             !strstr(text_basename(path), arena_printf(home, "%s.", suffix))) ||
            statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_MTIME, &status))
            continue;
        struct statx_timestamp made =
            status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
        if (made.tv_sec > since.tv_sec ||
            (made.tv_sec == since.tv_sec && made.tv_nsec >= since.tv_nsec)) {
            since = (struct timespec){made.tv_sec, made.tv_nsec};
            newest = arena_strdup(home, path);
        }
    }
    globfree(&found);
    VEC_FREE(pattern);
    return newest;
}

static const char *quoted(struct arena *home, const char *path) {
    if (!path[strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-")])
        return path;
    struct buffer text = {0};
    for (; *path; path++)
        buffer_add(&text, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
    path = arena_printf(home, "'%s'", buffer_text(&text));
    VEC_FREE(text);
    return path;
}

static void suggest_next(struct arena *home, const struct source *source, const struct view *view) {
    size_t numbered = 0;
    VEC_EACH (entry, source->entries)
        numbered += entry->is_in_series;
    bool is_of_leaks = view->metric == UNREACHABLE_BYTES;
    complain("next: mtracer %s %s%s",
             is_of_leaks     ? "leaks"
             : numbered > 2  ? "trend"
             : numbered == 2 ? "diff"
                             : "print",
             quoted(home, source->path),
             is_of_leaks    ? " --tree"
             : numbered < 2 ? " peak"
                            : "");
}

/* Returns the status for a program that succeeded. */
static int summarise(struct arguments *arguments, struct view *view,
                     const struct settings *settings, const char *directory) {
    struct error err;
    struct source *source = source_open(directory, &(struct wish){0}, &err);
    struct snapshot *last =
        source ? source_load(source, source_select(source, NULL, &err), &err) : NULL;
    bool is_needed = settings->leaks || arguments_value(arguments, OPTION_FAIL_OVER);
    int status = is_needed ? STATUS_RUN_ERROR : STATUS_DONE;
    if (!last || (settings->leaks && !view_needs_scan(last, &err))) {
        complain("%s", err.text);
    } else {
        struct screen screen = screen_for(stderr);
        screen.columns = screen.columns ? screen.columns : 120;
        screen.out = settings->quiet ? NULL : screen.out;
        view->metric = settings->leaks ? UNREACHABLE_BYTES : LIVE_BYTES;
        view->top = SUMMARY_ROWS;
        status = view_gate(view, arguments, last, report_ranked(&screen, last, *view));
        if (!settings->quiet)
            suggest_next(&arguments->arena, source, view);
    }
    snapshot_free(last);
    source_close(source);
    return status;
}

static bool is_traceable(const char *name, const char *path, struct error *err) {
    if (!path)
        return error_set(err, "cannot run %s: it is not on PATH%s", name,
                         access(name, X_OK) ? ""
                                            : "; for the one in this folder, put ./ before it");
    return (program_can_load_shim(path, err) && program_honours_preload(path, err)) ||
           error_wrap(err, "cannot trace %s", path);
}

static int run_program(struct arguments *arguments, struct view *view, struct error *err) {
    struct arena *home = &arguments->arena;
    struct settings settings;
    const char *name = arguments->operands.items[0], *path = program_find(home, name);
    struct timespec since;
    clock_gettime(CLOCK_REALTIME_COARSE, &since);
    VEC_PUSH(arguments->operands, NULL);
    if (!is_traceable(name, path, err) || !prepare_environment(arguments, &settings, err) ||
        !start(path, (char **)arguments->operands.items, settings.signal, err))
        return -1;
    int status = 0, pid = child;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child = 0;
    await_collectors(pid);
    const char *directory = newest_directory(home, settings.dir, pid, since);
    if (!directory && settings.only)
        directory = newest_directory(home, settings.dir, 0, since);
    int own_status = directory || settings.only ? STATUS_DONE : STATUS_RUN_ERROR;
    if (!directory)
        complain("%s left no files%s", name,
                 settings.only ? ": no program's name matched --only" : "");
    else if (!settings.quiet || settings.leaks || arguments_value(arguments, OPTION_FAIL_OVER))
        own_status = summarise(arguments, view, &settings, directory);
    return WIFSIGNALED(status)   ? 128 + WTERMSIG(status)
           : WEXITSTATUS(status) ? WEXITSTATUS(status)
                                 : own_status;
}

int run_main(struct arguments *arguments, struct error *err) {
    struct view view;
    int status =
        view_from_arguments(&view, arguments, err) ? run_program(arguments, &view, err) : -1;
    filter_release(&view.filter);
    return status;
}
