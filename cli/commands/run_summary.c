#include "cli/commands/run_summary.h"

#include "base/now.h"
#include "cli/args/gate.h"
#include "cli/args/view_options.h"
#include "report/analysis/view_result.h"
#include "report/text/findings_text.h"
#include "report/text/reports.h"
#include "sources/collector_state.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUMMARY_ROWS = 5, COLUMNS_WITHOUT_TERMINAL = 120, SETTLING_MS = 100 };

/* The directory that one process of the run left. */
struct outcome {
    struct source *source;
    struct sheet *sheet;
    const struct snapshot *last; /* the sheet's snapshot; NULL if none could be loaded */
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
    struct source_needs needs = {.wishes.scan = run->settings->leaks};
    outcome->source = source_open(path, &needs, err);
    if (outcome->source)
        outcome->sheet =
            sheet_load(outcome->source, source_select(outcome->source, NULL, err), err);
    outcome->last = outcome->sheet ? outcome->sheet->snapshot : NULL;
}

/* For a directory that could not be loaded: another run's collector may have been just starting, or
 * just ending, so this waits and loads it again. */
static bool is_abandoned(const struct run *run, const char *path, struct outcome *outcome,
                         struct error *err) {
    if (collector_state_of(AT_FDCWD, path) == COLLECTOR_AT_WORK)
        return false;
    sleep_ms(SETTLING_MS);
    bool has_collector = collector_state_of(AT_FDCWD, path) == COLLECTOR_AT_WORK;
    source_close(outcome->source);
    load(run, path, outcome, err);
    return !outcome->last && !has_collector;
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
        is_abandoned(run, path, &outcome, &err))
        outcomes->unreadable = arena_strdup(&run->arguments->arena, path);
    if (!outcome.last && text_ends(path, pid))
        complain("%s", err.text);
    if (outcome.last && outcome.last->facts[FACT_RUNNER_PID] == getpid())
        VEC_PUSH(*outcomes, outcome);
    else
        release(&outcome);
}

/* A glob for the processes' directories in `folder`, which is NULL for the working directory. */
static void add_pattern(struct buffer *pattern, const char *folder) {
    for (const char *at = text_or(folder, ""); *at; at++) {
        if (*at != '/')
            buffer_add_byte(pattern, '\\');
        buffer_add_byte(pattern, *at);
    }
    if (folder && !text_ends(folder, "/"))
        buffer_add_byte(pattern, '/');
    buffer_add_text(pattern, "mtrace.*");
}

/* The run's directories, oldest first. */
static struct outcomes gather(const struct run *run, bool wants_all) {
    struct buffer pattern = {0};
    add_pattern(&pattern, run->settings->dir);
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
        if (outcome->last->facts[FACT_PID] == run->pid)
            own = outcome;
        newest = outcome;
    }
    if (!own && run->settings->only)
        return newest;
    return own;
}

static const char *quoted(struct arena *home, const char *path) {
    if (!path[strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-")])
        return path;
    struct buffer text = {0};
    for (; *path; path++) {
        if (*path == '\'')
            buffer_add_text(&text, "'\\''");
        else
            buffer_add_byte(&text, *path);
    }
    path = arena_printf(home, "'%s'", buffer_text(&text));
    VEC_FREE(text);
    return path;
}

static size_t count_numbered(const struct source *source) {
    size_t numbered = 0;
    VEC_EACH (entry, source->entries)
        numbered += entry->kind == SNAPSHOT_NUMBERED;
    return numbered;
}

static void suggest_next(struct arena *home, const struct source *source, const struct view *view) {
    size_t numbered = count_numbered(source);
    const char *path = quoted(home, source->path);
    if (view->metric == UNREACHABLE_BYTES)
        complain("next: mtracer leaks %s --tree", path);
    else if (numbered > 2)
        complain("next: mtracer why %s", path);
    else if (numbered == 2)
        complain("next: mtracer diff %s", path);
    else
        complain("next: mtracer print %s peak", path);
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
    if (!found)
        found = message_find(&last->notes, NOTE_SCAN_FAILED);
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
    if (!flaw)
        return STATUS_DONE;
    return gate_refuse_incomplete(run->arguments, outcome->source->path, flaw);
}

/* A tripped gate outranks an error. */
static int worse_of(int a, int b) {
    if (a == STATUS_GATE || b == STATUS_GATE)
        return STATUS_GATE;
    if (a != STATUS_DONE || b != STATUS_DONE)
        return STATUS_RUN_ERROR;
    return STATUS_DONE;
}

/* The table is of the end. This says what was growing until then. */
static void conclude(const struct screen *screen, const struct run *run,
                     const struct source *source) {
    struct family_looks family = {0};
    struct findings findings = {.filter = &run->view->filter};
    struct source_files files = {0};
    if (looks_read(&family, source->path, (struct source_needs){0}, &(struct error){0}))
        findings_draw(&findings, &family);
    const struct finding *first = findings.list.items;
    if (first && finding_grows(first))
        report_leading_finding(screen, &findings, &files, "while it ran, ");
    source_files_release(&files);
    findings_release(&findings);
    family_looks_release(&family);
}

static int show(const struct run *run, const struct outcome *outcome) {
    struct screen screen = screen_for(stderr);
    if (!screen.columns)
        screen.columns = COLUMNS_WITHOUT_TERMINAL;
    if (run->settings->quiet)
        screen.out = NULL;
    int64_t total = report_ranked(&screen, outcome->sheet, *run->view);
    if (screen.out && count_numbered(outcome->source) > 2)
        conclude(&screen, run, outcome->source);
    int64_t limit = gate_limit(run->arguments);
    int status;
    if (limit >= 0 && total > limit)
        status = gate_judge(run->arguments, outcome->sheet, run->view->metric, total);
    else
        status = judge_flaw(run, outcome);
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
    int64_t limit = gate_limit(run->arguments);
    int64_t unscanned = 0;
    int status = STATUS_DONE;
    VEC_EACH (outcome, *outcomes) {
        if (outcome == principal || outcome->last->ending == ENDING_EXEC)
            continue;
        unscanned += !snapshot_has(outcome->last, run->view->metric);
        struct view_result viewed = view_apply(outcome->sheet, run->view, true);
        if (view_result_total(&viewed, run->view->metric) > MAX(limit, 0))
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
    int status = STATUS_DONE;
    run->view->metric = settings->leaks ? UNREACHABLE_BYTES : LIVE_BYTES;
    run->view->top = SUMMARY_ROWS;
    if (!principal) {
        complain("%s left no files%s", run->arguments->operands.items[0],
                 settings->only ? ": no program's name matched --only" : "");
        if (is_judged || !settings->only)
            status = STATUS_RUN_ERROR;
    } else if (is_judged || !settings->quiet) {
        status = show_principal(run, principal, outcomes.count > 1);
    }
    int of_descendants = STATUS_DONE;
    if (is_judged)
        of_descendants = judge_descendants(run, &outcomes, principal);
    VEC_EACH (outcome, outcomes)
        release(outcome);
    VEC_FREE(outcomes);
    return worse_of(status, of_descendants);
}
