/* mtracer why. */
#include "base/files.h"
#include "base/now.h"
#include "cli/args/operands.h"
#include "cli/args/processes.h"
#include "cli/args/search_options.h"
#include "cli/args/source_options.h"
#include "cli/commands/scans.h"
#include "cli/why/watch.h"
#include "client/inspections.h"
#include "remote/core.h"
#include "report/text/findings_text.h"

#include <fcntl.h>
#include <unistd.h>

enum { USUAL_SPAN_MS = 30000, FOLDER_DEPTH = 4, YOUNG_SPANS = 10 };

struct why {
    struct arguments *arguments;
    struct scan_request scan;
    const char *scratch; /* a folder that is removed at the end; or NULL */
    struct findings findings;
    struct source_files files;
};

#define ADD_NOTE(why, ...)                                                                         \
    VEC_PUSH((why)->findings.notes, arena_printf(&(why)->findings.arena, __VA_ARGS__))

static bool choose_folder(struct why *why, struct error *err) {
    why->scan.folder = arguments_value(why->arguments, OPTION_DIR);
    if (why->scan.folder)
        return file_make_folders(why->scan.folder, err);
    const char *parent = text_or(getenv("TMPDIR"), "/tmp");
    why->scan.folder = why->scratch =
        mkdtemp((char *)arena_printf(why->scan.home, "%s/mtracer-why.XXXXXX", parent));
    return why->scratch ||
           error_errno(err, "cannot make a folder in %s (--dir names another)", parent);
}

/* A collector runs as its process's user. So where that is another, it gets a folder in which
 * anyone may write, and whose name only we can learn. */
static bool prepare_attach(struct why *why, struct settings *settings, struct error *err) {
    const char *folder = why->scan.folder;
    if (why->scratch && !geteuid()) {
        folder = mkdtemp((char *)arena_printf(why->scan.home, "%s/XXXXXX", why->scratch));
        if (!folder || chmod(folder, S_ISVTX | 0733) || chmod(why->scratch, 0711))
            return error_errno(err, "cannot make a folder in %s", why->scratch);
    }
    setenv("MTRACE_DIR", folder, true);
    setenv("MTRACE_SIGNAL", "none", true);
    return settings_from_arguments(why->arguments, settings, err);
}

static void add_next_steps(struct why *why, const struct watched *watched) {
    const struct findings *findings = &why->findings;
    bool grows = findings_have_growth(findings);
    bool may_attach = !arguments_value(why->arguments, OPTION_ATTACH);
    if (grows && watched->has_untraced && may_attach)
        ADD_NOTE(why, "--attach would add the lines that allocate, by tracing it for that time");
    int64_t age_ms = now_ms_on(CLOCK_BOOTTIME) - proc_started_ms(watched->pid);
    bool is_of_blocks = grows && findings->list.items->kind != FINDING_LOST &&
                        findings->list.items->kind <= FINDING_ALLOCATED;
    if (is_of_blocks && !proc_is_gone(watched->pid) &&
        (double)age_ms < YOUNG_SPANS * findings->span_ms)
        ADD_NOTE(why, "it started only %s ago, so a cache may still be filling",
                 text_duration((double)age_ms).text);
    if (!findings->is_of_change)
        ADD_NOTE(why, "one look cannot tell what grows; without --for 0 it watches for that");
    else if (!findings->has_verdicts)
        ADD_NOTE(why, "two looks cannot tell whether it is still growing");
    else if (!grows)
        ADD_NOTE(
            why,
            "growth of under %s in the heap, or 1 MB outside it, would not show; a longer --for "
            "finds a slower leak",
            text_bytes(findings->least_bytes, false).text);
    if (!why->scratch)
        ADD_NOTE(why, "the snapshots are in %s", why->scan.folder);
    else if (watched->directory && !strstr(watched->directory, text_basename(why->scratch)))
        ADD_NOTE(why, "the snapshots are in %s", watched->directory);
}

static bool explain_process(struct why *why, struct error *err) {
    const struct arguments *arguments = why->arguments;
    struct settings settings;
    struct watch_plan plan = {.span_ms = USUAL_SPAN_MS,
                              .takes_descendants = arguments_value(arguments, OPTION_FAMILY),
                              .keep_folder = arguments_value(arguments, OPTION_DIR)};
    if (!pid_from_operand(arguments->operands.items[0], &plan.pid, err) ||
        !arguments_time(arguments, OPTION_FOR, &plan.span_ms, err))
        return false;
    if (arguments_value(arguments, OPTION_ATTACH) && !plan.span_ms)
        return error_set(err,
                         "--attach needs time to see allocations, so it cannot go with --for 0");
    if (!choose_folder(why, err))
        return false;
    if (arguments_value(arguments, OPTION_ATTACH)) {
        if (!prepare_attach(why, &settings, err))
            return false;
        plan.attach = &settings;
    }
    plan.scan = why->scan;
    struct watched watched = {0};
    bool ok = watch_run(&plan, &watched, err);
    if (ok) {
        VEC_EACH (warning, watched.warnings)
            VEC_PUSH(why->findings.warnings, *warning);
        VEC_EACH (note, watched.notes)
            VEC_PUSH(why->findings.notes, *note);
        findings_draw(&why->findings, &watched.family);
        add_next_steps(why, &watched);
        source_files_follow_process(&why->files, watched.pid);
    }
    watched_release(&watched);
    return ok;
}

static bool explain_saved(struct why *why, struct error *err) {
    static const enum option of_processes[] = {OPTION_FOR, OPTION_ATTACH, OPTION_FAMILY};
    const struct text_list *operands = &why->arguments->operands;
    const char *path = operands->items[0];
    for (size_t i = 0; i < COUNT_OF(of_processes); i++)
        if (arguments_value(why->arguments, of_processes[i]))
            return error_set(err, "--%s goes only with a pid", option_table[of_processes[i]].name);
    struct source_needs needs = operands_as_family(operands);
    if (operands->count > 1 && !needs.other_count)
        return error_set(err,
                         "why takes one pid, core or source, or several processes' directories");
    source_files_follow_owner(&why->files, path);
    if (core_may_be(path)) {
        if (!choose_folder(why, err))
            return false;
        path = client_inspect_core(&why->scan, path, err).path;
    }
    struct family_looks family = {0};
    bool ok = path && looks_read(&family, path, needs, err);
    if (ok)
        findings_draw(&why->findings, &family);
    if (ok && !why->findings.has_verdicts)
        ADD_NOTE(why, "it takes three snapshots to tell what is still growing");
    if (ok && !looks_have_holders(family.items) && looks_last(family.items)->facts[FACT_RUN_ID] > 0)
        ADD_NOTE(why, "`mtracer why PID`, while it runs, would add what holds the blocks");
    family_looks_release(&family);
    return ok;
}

static void print(struct why *why) {
    struct screen screen = screen_for(stdout);
    if (arguments_value(why->arguments, OPTION_JSON))
        report_findings_json(stdout, &why->findings, &why->files);
    else
        report_findings(&screen, &why->findings, &why->files);
}

int why_main(struct arguments *arguments, struct error *err) {
    struct debug_search search = {0};
    struct why why = {.arguments = arguments, .scan = scan_request_for(arguments, &search)};
    const char *first = arguments->operands.items[0];
    bool is_pid = arguments->operands.count == 1 && *first && !first[strspn(first, "0123456789")];
    bool ok = search_from_arguments(&search, arguments, err) &&
              source_files_from_arguments(&why.files, arguments, err);
    if (ok)
        ok = is_pid ? explain_process(&why, err) : explain_saved(&why, err);
    if (why.scratch)
        file_remove_tree(AT_FDCWD, why.scratch, FOLDER_DEPTH);
    if (ok)
        print(&why);
    search_release(&search);
    source_files_release(&why.files);
    findings_release(&why.findings);
    return ok ? STATUS_DONE : STATUS_FAILED;
}
