/* The lines around a text report's rows: the total and warnings above, and below them what was left
 * out, and notes. */
#include "report/analysis/bill.h"
#include "report/analysis/estimate.h"
#include "report/analysis/family_changes.h"
#include "report/analysis/group_rows.h"
#include "report/analysis/memory.h"
#include "report/text/terminal.h"
#include "snapshot/languages.h"

#include <string.h>

enum { COMMAND_COLUMNS = 60 };

static void add_fact(struct buffer *line, const struct sheet *sheet, enum fact fact,
                     const char *name) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (snapshot_knows(snapshot, fact))
        buffer_printf(line, ", %s %s", name,
                      text_bytes(snapshot->facts[fact], sheet->difference).text);
}

/* "snapshot 3", or for a difference "snapshot 1 to 3". */
static void add_names(struct buffer *line, const struct sheet *sheet) {
    const char *name = sheet->snapshot->texts[TEXT_NAME];
    const struct difference *difference = sheet->difference;
    buffer_add_text(line, "snapshot");
    if (!name)
        return;
    if (difference && difference->before_name) {
        buffer_printf(line, " %s", difference->before_name);
        if (difference->before_label)
            buffer_printf(line, " \"%s\"", difference->before_label);
        buffer_add_text(line, " to");
    }
    buffer_printf(line, " %s", name);
}

static size_t say_which(const struct screen *screen, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    const char *const *texts = snapshot->texts;
    struct buffer line = {0};
    add_names(&line, sheet);
    if (texts[TEXT_LABEL])
        buffer_printf(&line, " \"%s\"", texts[TEXT_LABEL]);
    if (texts[TEXT_COMMAND]) {
        buffer_add_text(&line, " of ");
        terminal_add_start(&line, texts[TEXT_COMMAND], COMMAND_COLUMNS);
    }
    if (texts[TEXT_ENDING] && !sheet->difference)
        buffer_printf(&line, ", %s", texts[TEXT_ENDING]);
    if (sheet->matched_by == MATCH_BY_NAME)
        buffer_add_text(&line, ", matched by function names");
    size_t lines = terminal_say(screen, INK_FAINT, "%s", buffer_text(&line));
    VEC_FREE(line);
    return lines;
}

size_t terminal_warnings(const struct screen *screen, const struct snapshot *snapshot) {
    size_t lines = 0;
    VEC_EACH (warning, snapshot->warnings)
        lines += terminal_say(screen, INK_WARNING, "warning: %s", warning->text);
    return lines;
}

size_t terminal_say_none_lost(const struct screen *screen, bool may_have_unread_blocks) {
    if (may_have_unread_blocks)
        return terminal_say(screen, INK_PLAIN, "every block that could be read can be reached");
    return terminal_say(screen, INK_PLAIN, "every block can be reached");
}

static size_t say_total(const struct screen *screen, const struct sheet *sheet,
                        const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    bool is_of_live_heap = terminal_is_of_live_heap(view->metric);
    struct arena arena = {0};
    struct buffer line = {0};
    const char *title = figure_table[view->metric].title;
    if (is_of_live_heap && sheet->live_title)
        title = sheet->live_title;
    int64_t totals[FIGURE_COUNT];
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        totals[figure] = group_rows_total(snapshot, figure);
    buffer_printf(&line, "%s %s", title, terminal_amount(&arena, sheet, view->metric, totals));
    if (figure_is_of_pages(view->metric))
        buffer_printf(&line, ", live heap %s", terminal_amount(&arena, sheet, LIVE_BYTES, totals));
    if (message_find(&snapshot->warnings, WARNING_UNREAD_HEAP) ||
        message_find(&snapshot->warnings, WARNING_CUT_CORE))
        buffer_add_text(&line, " in what could be read");
    int64_t ended_bytes = family_ended_bytes(sheet);
    if (ended_bytes && is_of_live_heap)
        buffer_printf(&line, ", %s of it in processes that have ended",
                      text_bytes(ended_bytes, sheet->difference).text);
    if (estimate_applies(snapshot) && !figure_is_of_pages(view->metric))
        buffer_printf(
            &line, ", estimated to ±%s",
            terminal_figure(view->metric, estimate_total_error(sheet, view->metric), false).text);
    if (terminal_is_of_leaks(view->metric))
        buffer_printf(&line, ", live heap %s",
                      text_bytes(snapshot->totals[LIVE_BYTES], sheet->difference).text);
    if (!sheet->difference && is_of_live_heap)
        add_fact(&line, sheet, FACT_PEAK_BYTES, "peak");
    add_fact(&line, sheet, FACT_RSS_BYTES, "RSS");
    if (!snapshot_knows(snapshot, FACT_RSS_BYTES))
        add_fact(&line, sheet, FACT_PROPORTIONAL_BYTES, "proportional");
    add_fact(&line, sheet, FACT_HEAP_EXTRA_BYTES, "overhead");
    if (!snapshot_knows(snapshot, FACT_RSS_BYTES))
        add_fact(&line, sheet, FACT_STACK_BYTES, "stacks");
    if (snapshot_knows(snapshot, FACT_TIME_MS))
        buffer_printf(&line, ", %s %s", sheet->difference ? "over" : "at",
                      text_duration((double)snapshot->facts[FACT_TIME_MS]).text);
    size_t lines = terminal_say(screen, INK_BOLD, "%s", buffer_text(&line));
    VEC_FREE(line);
    arena_release(&arena);
    return lines;
}

/* Says nothing if `text` is NULL. */
static size_t say_if_any(const struct screen *screen, enum ink ink, const char *text) {
    if (!text)
        return 0;
    return terminal_say(screen, ink, "%s", text);
}

static size_t say_how_lost(const struct screen *screen, const struct sheet *sheet) {
    const int64_t *totals = sheet->snapshot->totals;
    /* Directly lost blocks have no figures of their own, so they borrow the indirect ones. */
    int64_t direct[FIGURE_COUNT] = {
        [INDIRECT_BYTES] = totals[UNREACHABLE_BYTES] - totals[INDIRECT_BYTES],
        [INDIRECT_BLOCKS] = totals[UNREACHABLE_BLOCKS] - totals[INDIRECT_BLOCKS],
    };
    struct arena arena = {0};
    size_t lines = terminal_say(screen, INK_PLAIN, "directly lost %s, indirectly lost %s",
                                terminal_amount(&arena, sheet, INDIRECT_BYTES, direct),
                                terminal_amount(&arena, sheet, INDIRECT_BYTES, totals));
    arena_release(&arena);
    return lines;
}

size_t terminal_reconcile(const struct screen *screen, const struct balance *before,
                          const struct balance *after, const char *when) {
    struct arena arena = {0};
    struct balance change = balance_change(before, after);
    const char *verdict = memory_verdict(&arena, &change);
    size_t lines = 0;
    if (verdict)
        lines = terminal_say(screen, INK_WARNING, "%s%s", when, verdict);
    lines += say_if_any(screen, INK_WARNING,
                        memory_of_threads(&arena, change.facts[FACT_UNJOINED_THREADS], true));
    lines += say_if_any(screen, INK_PLAIN, memory_of_untouched(&arena, &change));
    lines += say_if_any(screen, INK_PLAIN, memory_of_closed_files(&arena, &change));
    if (bill_is_urgent(before, after))
        lines += say_if_any(screen, INK_WARNING, bill_text(&arena, before, after));
    arena_release(&arena);
    return lines;
}

size_t terminal_calm_bill(const struct screen *screen, const struct balance *before,
                          const struct balance *after) {
    if (bill_is_urgent(before, after))
        return 0;
    struct arena arena = {0};
    size_t lines = say_if_any(screen, INK_PLAIN, bill_text(&arena, before, after));
    arena_release(&arena);
    return lines;
}

static bool is_of_memory(const struct view *view) {
    return terminal_is_of_live_heap(view->metric) || figure_is_of_pages(view->metric);
}

size_t terminal_head(const struct screen *screen, const struct sheet *sheet,
                     const struct view *view) {
    struct arena arena = {0};
    size_t lines = say_total(screen, sheet, view);
    const struct message *moment = message_find(&sheet->snapshot->notes, NOTE_MOMENT);
    if (moment)
        lines += terminal_say(screen, INK_WARNING, "%s", moment->text);
    lines += terminal_warnings(screen, sheet->snapshot);
    if (is_of_memory(view) && sheet->difference)
        lines +=
            terminal_reconcile(screen, &sheet->difference->before, &sheet->difference->after, "");
    else if (is_of_memory(view))
        lines += say_if_any(
            screen, INK_WARNING,
            memory_of_threads(&arena, sheet->snapshot->facts[FACT_UNJOINED_THREADS], false));
    if (is_of_memory(view))
        lines += say_if_any(screen, INK_PLAIN, memory_of_mapped_file(&arena, sheet));
    if (is_of_memory(view) || view->metric == PINNED_BYTES)
        lines += say_if_any(screen, INK_WARNING, memory_remedy(&arena, sheet));
    const struct message *pinned = message_find(&sheet->snapshot->notes, NOTE_PINNED);
    if (pinned && is_of_memory(view) && !sheet->difference)
        lines += terminal_say(screen, INK_WARNING, "%s", pinned->text);
    if (terminal_is_of_leaks(view->metric) && sheet->snapshot->totals[UNREACHABLE_BLOCKS])
        lines += say_how_lost(screen, sheet);
    arena_release(&arena);
    return lines;
}

void terminal_hidden(const struct screen *screen, const struct view_result *viewed,
                     const struct view *view, const char *small_things) {
    static const char *const causes[HIDDEN_REASONS] = {
        [HIDDEN_UNFOCUSED] = "outside --focus",
        [HIDDEN_IGNORED] = "under --ignore",
        [HIDDEN_SUPPRESSED] = "suppressed",
        [HIDDEN_SMALL] = "see --top and --threshold",
        [HIDDEN_NOISE] = "changes within the sampling error",
    };
    const struct sheet *sheet = viewed->sheet;
    struct arena arena = {0};
    for (int reason = HIDDEN_REASONS; reason--;) {
        const struct hidden *hidden = &viewed->hidden[reason];
        if (hidden->stacks)
            terminal_say(screen, INK_FAINT, "not shown: %s in %s %s%s (%s)",
                         terminal_amount(&arena, sheet, view->metric, hidden->figures),
                         text_count((int64_t)hidden->stacks, false).text,
                         reason == HIDDEN_SMALL ? small_things : "stack",
                         text_plural((int64_t)hidden->stacks), causes[reason]);
    }
    arena_release(&arena);
}

static int largest_first(const void *left, const void *right) {
    const struct unread_count *a = left, *b = right;
    if (a->amount != b->amount)
        return ORDER(llabs(b->amount), llabs(a->amount));
    return strcmp(a->name, b->name);
}

static size_t say_unread_counts(const struct screen *screen, const struct sheet *sheet) {
    enum { SHOWN = 5 };
    VEC(struct unread_count) list = {0};
    VEC_EACH (unread_count, sheet->snapshot->unread_counts)
        if (unread_count->amount)
            VEC_PUSH(list, *unread_count);
    VEC_SORT(list, largest_first);
    size_t lines = 0;
    if (list.count)
        lines += terminal_say(
            screen, INK_BOLD,
            "objects outside the heap that was read, by their vtables; freed ones may count");
    for (size_t i = 0; i < list.count && i < SHOWN; i++)
        lines += terminal_say(screen, INK_PLAIN, "%10s  %s",
                              text_count(list.items[i].amount, sheet->difference).text,
                              list.items[i].name);
    VEC_FREE(list);
    return lines;
}

static size_t say_snapshot_notes(const struct screen *screen, const struct snapshot *snapshot,
                                 const struct view *view) {
    size_t lines = 0;
    if (snapshot_knows(snapshot, FACT_SCAN_PAUSE_US) &&
        (terminal_is_of_leaks(view->metric) || grouping_needs_scan(view->grouping)))
        lines += terminal_say(screen, INK_FAINT, "note: the scan stopped the program for %.1f ms",
                              (double)snapshot->facts[FACT_SCAN_PAUSE_US] / 1000);
    if (snapshot->facts[FACT_UNKNOWN_FREES] > 0 && snapshot_knows(snapshot, FACT_UNKNOWN_FREES))
        lines += terminal_say(screen, INK_FAINT,
                              "note: frees of blocks that were never seen are not counted: %s",
                              text_count(snapshot->facts[FACT_UNKNOWN_FREES], false).text);
    if (snapshot_knows(snapshot, FACT_VERIFIED_STACKS))
        lines +=
            terminal_say(screen, INK_FAINT, "note: %s disagreements with libunwind in %s stacks",
                         text_count(snapshot->facts[FACT_UNWIND_DISAGREEMENTS], false).text,
                         text_count(snapshot->facts[FACT_VERIFIED_STACKS], false).text);
    VEC_EACH (note, snapshot->notes)
        if (note->kind != NOTE_MOMENT && note->kind != NOTE_PINNED)
            lines += terminal_say(screen, INK_FAINT, "note: %s", note->text);
    return lines;
}

static size_t say_missing_symbols(const struct screen *screen, const struct view_result *viewed,
                                  const struct view *view) {
    size_t lines = 0;
    if (viewed->has_unnamed_frames)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: frames like module+0x1234 are in stripped files; find their debug symbols, "
            "then run `mtracer symbolize`; for a distribution's files, its --debuginfod fetches "
            "them");
    if (viewed->has_unnamed_frames && view->grouping == BY_HOLDER)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: holders get their names from the debug files that are installed when "
            "the scan is made");
    if (viewed->module_without_lines)
        lines += terminal_say(
            screen, INK_FAINT,
            "note: %s has no line numbers; build it with -g, or give its debug file to "
            "`mtracer symbolize`",
            viewed->module_without_lines);
    return lines;
}

static size_t say_of_managed_code(const struct screen *screen, const struct sheet *sheet) {
    enum language optimised = LANGUAGE_NATIVE;
    bool frees_late = false;
    VEC_EACH (row, sheet->rows) {
        frees_late |= row->frees_late;
        if (row->optimised_language && !row->inlined)
            optimised = row->optimised_language;
    }
    size_t lines = 0;
    if (frees_late)
        lines += terminal_say(screen, INK_FAINT,
                              "note: buffers that only await a collection count as live; `mtracer "
                              "why` tells them from those that survive");
    if (optimised)
        lines +=
            terminal_say(screen, INK_FAINT,
                         "note: a function that was inlined shows as its caller; %s parts them",
                         language_flags_against_inlining(optimised));
    return lines;
}

size_t terminal_notes(const struct screen *screen, const struct view_result *viewed,
                      const struct view *view) {
    const struct sheet *sheet = viewed->sheet;
    struct arena arena = {0};
    size_t lines = say_unread_counts(screen, sheet);
    if (is_of_memory(view) && view->layout != LAYOUT_OVERVIEW)
        lines += say_if_any(screen, INK_PLAIN, memory_sum(&arena, sheet));
    if (is_of_memory(view))
        lines += say_if_any(screen, INK_PLAIN, memory_of_pages(&arena, sheet));
    if (is_of_memory(view) && sheet->difference) {
        lines += terminal_calm_bill(screen, &sheet->difference->before, &sheet->difference->after);
    } else if (is_of_memory(view)) {
        struct balance now = balance_of(sheet->snapshot);
        lines += terminal_calm_bill(screen, NULL, &now);
    }
    lines += say_which(screen, sheet);
    lines += say_snapshot_notes(screen, sheet->snapshot, view);
    if (is_of_memory(view))
        lines += say_of_managed_code(screen, sheet);
    lines += say_missing_symbols(screen, viewed, view);
    arena_release(&arena);
    return lines;
}
