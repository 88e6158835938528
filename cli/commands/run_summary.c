#include "cli/commands/run_summary.h"

#include "base/now.h"
#include "cli/args/gate.h"
#include "cli/args/view_options.h"
#include "report/analysis/view_result.h"
#include "report/text/reports.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUMMARY_ROWS = 5, SETTLING_MS = 100 };

struct outcome {
    struct source *source;
    struct sheet *sheet;
    const struct snapshot *last; /* of that */
    int64_t made_ns;
};

struct outcomes {
    struct outcome *items;
    size_t count, capacity;
    const char *unreadable; /* a new directory whose collector is gone, and which may be ours */
};

static int by_age(const void *left, const void *right) {
    return ORDER(((const struct outcome *)left)->made_ns, ((const struct outcome *)right)->made_ns);
}

static int64_t nanoseconds(int64_t seconds, int64_t rest) {
    return seconds * 1000000000 + rest;
}

static void release(struct outcome *outcome) {
    sheet_free(outcome->sheet);
    source_close(outcome->source);
}

static void load(const struct run *run, const char *path, struct outcome *outcome,
                 struct error *err) {
    if ((outcome->source =
             source_open(path, &(struct source_needs){.wishes.scan = run->settings->leaks}, err)))
        outcome->sheet =
            sheet_load(outcome->source, source_select(outcome->source, NULL, err), err);
    outcome->last = outcome->sheet ? outcome->sheet->snapshot : NULL;
}

/* Other runs may share the folder, so a directory is ours only if its snapshot says so. */
static void consider(const struct run *run, const char *path, bool wants_all,
                     struct outcomes *outcomes) {
    struct statx status;
    const char *pid = arena_printf(&run->arguments->arena, ".%d", run->pid);
    bool may_be_first = strstr(text_basename(path), pid);
    if ((!wants_all && !may_be_first) ||
        statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_MTIME, &status))
        return;
    struct statx_timestamp made =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
    struct outcome outcome = {.made_ns = nanoseconds(made.tv_sec, made.tv_nsec)};
    if (outcome.made_ns < nanoseconds(run->started.tv_sec, run->started.tv_nsec))
        return;
    struct error err;
    load(run, path, &outcome, &err);
    if (!outcome.last && wants_all && !outcomes->unreadable &&
        source_collector_of(AT_FDCWD, path) != COLLECTOR_AT_WORK) {
        sleep_ms(
            SETTLING_MS); /* another run's collector may have been just starting, or just ending */
        bool is_abandoned = source_collector_of(AT_FDCWD, path) != COLLECTOR_AT_WORK;
        source_close(outcome.source);
        load(run, path, &outcome, &err);
        if (!outcome.last && is_abandoned)
            outcomes->unreadable = arena_strdup(&run->arguments->arena, path);
    }
    if (!outcome.last && text_ends(path, pid))
        complain("%s", err.text);
    if (outcome.last && outcome.last->facts[FACT_RUNNER_PID] == getpid())
        VEC_PUSH(*outcomes, outcome);
    else
        release(&outcome);
}

/* Oldest first. */
static struct outcomes gather(const struct run *run, bool wants_all) {
    const char *base = run->settings->dir;
    struct buffer pattern = {0};
    for (const char *at = base ? base : ""; *at; at++)
        buffer_printf(&pattern, "%s%c", *at == '/' ? "" : "\\", *at);
    buffer_add_text(&pattern, base && !text_ends(base, "/") ? "/mtrace.*" : "mtrace.*");
    glob_t found = {0};
    glob(buffer_text(&pattern), GLOB_ONLYDIR, NULL, &found);
    struct outcomes outcomes = {0};
    for (size_t i = 0; i < found.gl_pathc; i++)
        consider(run, found.gl_pathv[i], wants_all, &outcomes);
    globfree(&found);
    VEC_FREE(pattern);
    VEC_SORT(outcomes, by_age);
    return outcomes;
}

/* The program itself, after its last exec; or, where --only left that out, the newest. */
static const struct outcome *principal_of(const struct run *run, const struct outcomes *outcomes) {
    const struct outcome *own = NULL, *newest = NULL;
    VEC_EACH (outcome, *outcomes) {
        own = outcome->last->facts[FACT_PID] == run->pid ? outcome : own;
        newest = outcome;
    }
    return own || !run->settings->only ? own : newest;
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
        numbered += entry->kind == SNAPSHOT_NUMBERED;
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

static bool is_still_running(const struct run *run, const struct outcome *outcome) {
    VEC_EACH (pid, run->still_running)
        if (*pid == outcome->last->facts[FACT_PID])
            return true;
    return false;
}

/* Why the gate cannot trust a process's last snapshot; NULL if it can. */
static const char *flaw_of(const struct run *run, const struct outcome *outcome) {
    const struct snapshot *last = outcome->last;
    const struct message *found = message_find_incomplete(&last->warnings);
    found = found ? found : message_find(&last->notes, NOTE_SCAN_FAILED);
    if (found)
        return found->text;
    if (last->kind != SNAPSHOT_EXIT && !is_still_running(run, outcome))
        return "there is no exit snapshot";
    if (last->ending == ENDING_EXEC && !run->settings->only)
        return "it executed a program that is not traced";
    /* A writer whose reader has gone is no accident. */
    if (run->settings->leaks && last->ending == ENDING_SIGNAL &&
        last->facts[FACT_EXIT_SIGNAL] != SIGPIPE)
        return "the process was killed before it could be scanned";
    return gate_flaw_of_filters(run->arguments, outcome->sheet, run->view->metric);
}

static int judge_flaw(const struct run *run, const struct outcome *outcome) {
    const char *flaw = flaw_of(run, outcome);
    return flaw ? gate_refuse_incomplete(run->arguments, outcome->source->path, flaw) : STATUS_DONE;
}

/* A tripped gate outranks an error. */
static int worse_of(int a, int b) {
    return a == STATUS_GATE || b == STATUS_GATE ? STATUS_GATE
           : a || b                             ? STATUS_RUN_ERROR
                                                : STATUS_DONE;
}

static int show(const struct run *run, const struct outcome *outcome) {
    struct screen screen = screen_for(stderr);
    screen.columns = screen.columns ? screen.columns : 120;
    screen.out = run->settings->quiet ? NULL : screen.out;
    int64_t total = report_ranked(&screen, outcome->sheet, *run->view);
    int64_t limit = gate_limit(run->arguments);
    int status = limit >= 0 && total > limit
                     ? gate_judge(run->arguments, outcome->sheet, run->view->metric, total)
                     : judge_flaw(run, outcome);
    if (!run->settings->quiet)
        suggest_next(&run->arguments->arena, outcome->source, run->view);
    return status;
}

static int show_principal(const struct run *run, const struct outcome *outcome, bool has_others) {
    struct error err;
    if (!run->settings->leaks || view_needs_scan(outcome->last, &err))
        return show(run, outcome);
    complain("%s: %s%s", outcome->source->path, err.text,
             has_others ? "; if it is only a wrapper, name the program with --only" : "");
    return STATUS_RUN_ERROR;
}

/* Shows each that has more than the gate allows, and the first whose figures are incomplete. */
static int judge_descendants(const struct run *run, const struct outcomes *outcomes,
                             const struct outcome *principal) {
    int64_t limit = gate_limit(run->arguments), unscanned = 0;
    int status = STATUS_DONE;
    VEC_EACH (outcome, *outcomes) {
        if (outcome == principal || outcome->last->ending == ENDING_EXEC)
            continue;
        unscanned += !snapshot_has(outcome->last, run->view->metric);
        struct view_result viewed = view_apply(outcome->sheet, run->view, true);
        if (view_result_total(&viewed, run->view->metric) > (limit < 0 ? 0 : limit))
            status = worse_of(status, show(run, outcome));
        else if (!status)
            status = judge_flaw(run, outcome);
        view_result_release(&viewed);
    }
    if (unscanned)
        complain("warning: there was no scan of %s other process%s, which did not end by exit",
                 text_count(unscanned, false).text, unscanned > 1 ? "es" : "");
    if (!status && outcomes->unreadable)
        status = gate_refuse_incomplete(run->arguments, outcomes->unreadable,
                                        "its collector was killed or could not write");
    return status;
}

int run_summarise(const struct run *run) {
    const struct settings *settings = run->settings;
    bool is_judged = settings->leaks || arguments_value(run->arguments, OPTION_FAIL_OVER);
    struct outcomes outcomes = gather(run, is_judged || settings->only);
    const struct outcome *principal = principal_of(run, &outcomes);
    int status = principal || (settings->only && !is_judged) ? STATUS_DONE : STATUS_RUN_ERROR;
    run->view->metric = settings->leaks ? UNREACHABLE_BYTES : LIVE_BYTES;
    run->view->top = SUMMARY_ROWS;
    if (!principal)
        complain("%s left no files%s", run->arguments->operands.items[0],
                 settings->only ? ": no program's name matched --only" : "");
    else if (is_judged || !settings->quiet)
        status = show_principal(run, principal, outcomes.count > 1);
    status =
        worse_of(status, is_judged ? judge_descendants(run, &outcomes, principal) : STATUS_DONE);
    VEC_EACH (outcome, outcomes)
        release(outcome);
    VEC_FREE(outcomes);
    return status;
}
