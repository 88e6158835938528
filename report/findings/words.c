/* The sentences that the terminal and the page share. */
#include "report/findings/findings.h"

#include "base/text.h"

#include <sys/param.h>

bool findings_have_growth(const struct findings *findings) {
    VEC_EACH (finding, findings->list)
        if (finding_grows(finding))
            return true;
    return false;
}

bool findings_have_own_growth(const struct findings *findings) {
    VEC_EACH (finding, findings->list) {
        bool is_charge = finding->kind == FINDING_KERNEL || finding->kind == FINDING_SHARED_MEMORY;
        if (finding_grows(finding) && !(is_charge && finding->may_be_anothers))
            return true;
    }
    return false;
}

static const char *subject_of(struct arena *home, const struct findings *findings) {
    const char *text = findings->program;
    if (findings->pid)
        text = arena_printf(home, "%s (%lld)", text, (long long)findings->pid);
    if (findings->process_count > 1)
        return arena_printf(home, "%s and %zu more: together %s", text, findings->process_count - 1,
                            text_bytes(MAX(findings->rss_bytes, 0), false).text);
    if (findings->rss_bytes >= 0)
        return arena_printf(home, "%s: RSS %s", text, text_bytes(findings->rss_bytes, false).text);
    return arena_printf(home, "%s: live heap %s", text,
                        text_bytes(findings->live_bytes, false).text);
}

/* Whether something rose too much to pass for calm, though it has no steady course. */
static bool has_jumped(const struct findings *findings) {
    enum { PARTS_OF_RSS = 10, LEAST_BYTES = 4 << 20 };
    VEC_EACH (finding, findings->list)
        if (finding->verdict == VERDICT_FLUCTUATING && !finding->is_aside &&
            finding->bytes > MAX(findings->rss_bytes / PARTS_OF_RSS, LEAST_BYTES))
            return true;
    return false;
}

static bool has_levelled(const struct findings *findings) {
    const struct finding *first = findings->list.items;
    return first && !first->is_aside && first->verdict == VERDICT_LEVELLED;
}

const char *findings_headline(struct arena *home, const struct findings *findings) {
    const char *text = subject_of(home, findings);
    if (findings->is_of_change)
        text = arena_printf(home, "%s, %s", text, text_bytes(findings->total_bytes, true).text);
    if (findings->is_of_change && findings->span_ms > 0)
        text = arena_printf(home, "%s in %s", text, text_duration(findings->span_ms).text);
    if (findings->has_verdicts && !findings_have_growth(findings) && has_jumped(findings))
        return arena_printf(home, "%s. It rose, but not steadily: watch it for longer.", text);
    if (findings->has_verdicts && !findings_have_growth(findings))
        return arena_printf(home, "%s; nothing is growing%s.", text,
                            has_levelled(findings) ? " any more" : "");
    if (findings->has_verdicts && !findings_have_own_growth(findings))
        return arena_printf(home, "%s. What grows is outside its own memory.", text);
    if (findings->total_bytes <= 0)
        return arena_printf(home, "%s.", text);
    double share = (double)findings->explained_bytes / (double)findings->total_bytes;
    return arena_printf(home, "%s. %d%% of %s is explained.", text,
                        (int)(100 * MAX(MIN(share, 1), 0)),
                        findings->is_of_change ? "the growth" : "it");
}

const char *finding_amount(struct arena *home, const struct finding *finding, bool is_change) {
    const char *text = arena_strdup(home, text_bytes(finding->bytes, is_change).text);
    if (finding->verdict == NO_VERDICT)
        return text;
    return arena_printf(home, "%s, %s%s", text, verdict_names[finding->verdict],
                        finding->is_slowing ? " more slowly" : "");
}

const char *finding_processes(struct arena *home, const struct findings *findings,
                              const struct finding *finding) {
    if (findings->process_count < 2 || !finding->process_count)
        return NULL;
    const char *text = arena_printf(home, "in process %lld", (long long)finding->pid);
    if (finding->process_count > 1)
        text = arena_printf(home, "%s and %zu more", text, finding->process_count - 1);
    if (finding->ended_count == finding->process_count)
        return arena_printf(home, "%s, now ended", text);
    if (finding->ended_count)
        return arena_printf(home, "%s, of which %zu ended", text, finding->ended_count);
    return text;
}
