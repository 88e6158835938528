#include "report/text/members.h"

#include "report/text/json.h"
#include "report/text/terminal.h"

#include <sys/param.h>

enum { WIDTH = 10, WIDE = 13 };

const char *members_count_text(struct arena *home, size_t count, size_t ended) {
    const char *all = arena_printf(home, "%s %s", text_count((int64_t)count, false).text,
                                   count == 1 ? "process" : "processes");
    if (!ended)
        return all;
    if (ended == count)
        return arena_printf(home, "%s, ended", all);
    return arena_printf(home, "%s, %zu of them ended", all, ended);
}

void members_end_line(const struct screen *screen, size_t used, const struct member *member) {
    struct buffer text = {0};
    buffer_printf(&text, "  %lld ", (long long)member->pid);
    if (member->has_ended)
        buffer_add_text(&text, "(ended) ");
    text_add_safe(&text, member->command);
    terminal_end_line(screen, INK_PLAIN, used, buffer_text(&text));
    VEC_FREE(text);
}

static int most_first(const void *left, const void *right, void *by_pages) {
    const struct member *a = left, *b = right;
    int64_t of_a = a->own_bytes, of_b = b->own_bytes;
    if (*(const bool *)by_pages) {
        of_a = a->figures[MEMBER_OWN_RESIDENT_BYTES];
        of_b = b->figures[MEMBER_OWN_RESIDENT_BYTES];
    }
    if (of_a != of_b)
        return ORDER(of_b, of_a);
    return ORDER(a->pid, b->pid);
}

/* A copy of the members, with those that have most of their own first. The caller frees it. */
static struct member *in_order(const struct sheet *sheet, bool by_pages) {
    struct member *list = must_calloc(sheet->members.list.count, sizeof *list);
    memcpy(list, sheet->members.list.items, sheet->members.list.count * sizeof *list);
    qsort_r(list, sheet->members.list.count, sizeof *list, most_first, &by_pages);
    return list;
}

/* A difference has no column for RSS. */
static size_t put_headings(const struct screen *screen, const struct sheet *sheet) {
    return terminal_say(screen, INK_FAINT, "%*s%*s%*s%*s%*s  process", WIDTH, "its own", WIDTH,
                        "live heap", sheet->difference ? 0 : WIDTH, sheet->difference ? "" : "RSS",
                        WIDTH, "private", WIDE, "proportional");
}

static struct short_text figure_text(const struct member *member, enum member_figure figure,
                                     bool sign) {
    if (!member_has(member, figure))
        return (struct short_text){"-"};
    return text_bytes(member->figures[figure], sign);
}

static void put_member(const struct screen *screen, const struct sheet *sheet,
                       const struct member *member, bool by_pages) {
    bool is_change = sheet->difference;
    if (by_pages)
        terminal_put(screen, terminal_ink_for(sheet, member->figures[MEMBER_OWN_RESIDENT_BYTES]),
                     WIDTH, figure_text(member, MEMBER_OWN_RESIDENT_BYTES, is_change).text);
    else
        terminal_put(screen, terminal_ink_for(sheet, member->own_bytes), WIDTH,
                     text_bytes(member->own_bytes, is_change).text);
    terminal_put(screen, INK_PLAIN, WIDTH, text_bytes(member->live_bytes, is_change).text);
    size_t used = 3 * WIDTH + WIDE;
    if (!is_change) {
        terminal_put(screen, INK_PLAIN, WIDTH, terminal_rss(member->rss_bytes).text);
        used += WIDTH;
    }
    terminal_put(screen, INK_PLAIN, WIDTH,
                 figure_text(member, MEMBER_PRIVATE_BYTES, is_change).text);
    terminal_put(screen, INK_PLAIN, WIDE,
                 figure_text(member, MEMBER_PROPORTIONAL_BYTES, is_change).text);
    members_end_line(screen, used, member);
}

size_t members_put_largest(const struct screen *screen, const struct sheet *sheet, size_t top,
                           bool by_pages) {
    size_t count = sheet->members.list.count;
    if (count < 2 || !snapshot_knows(sheet->snapshot, FACT_TIME_MS)) /* two runs share no process */
        return 0;
    struct arena arena = {0};
    size_t ended = 0;
    VEC_EACH (member, sheet->members.list)
        ended += member->has_ended;
    size_t lines = terminal_say(screen, INK_BOLD, "%s%s", members_count_text(&arena, count, ended),
                                count > top ? "; for all of them, --by process" : "");
    lines += put_headings(screen, sheet);
    struct member *list = in_order(sheet, by_pages);
    size_t shown = MIN(count, top);
    for (size_t i = 0; i < shown; i++)
        put_member(screen, sheet, &list[i], by_pages);
    free(list);
    arena_release(&arena);
    return lines + shown;
}

/* Begins a member's object, which the caller closes. The first member begins the list too. */
static void begin_json(struct buffer *out, const struct member *member, bool is_first) {
    buffer_add_text(out, is_first ? ",\n \"processes\": [\n  {" : ",\n  {");
    json_add_number(out, "pid", member->pid);
    json_add_text(out, "command", member->command);
    json_add_text(out, "directory", member->directory);
    json_add_number(out, "live_bytes", member->live_bytes);
    json_add_number(out, "own_bytes", member->own_bytes);
    if (member->rss_bytes >= 0)
        json_add_number(out, "rss_bytes", member->rss_bytes);
    for (enum member_figure figure = 0; figure < MEMBER_FIGURES; figure++)
        if (member_figure_names[figure] && member_has(member, figure))
            json_add_number(out, member_figure_names[figure], member->figures[figure]);
    json_add_bool(out, "ended", member->has_ended);
}

void members_add_json(struct buffer *out, const struct sheet *sheet) {
    if (!sheet->members.list.count)
        return;
    struct member *list = in_order(sheet, false);
    for (size_t i = 0; i < sheet->members.list.count; i++) {
        begin_json(out, &list[i], !i);
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "]");
    free(list);
}

void members_add_judged_json(struct buffer *out, const struct judged_members *members) {
    VEC_EACH (judged, *members) {
        begin_json(out, &judged->member, judged == members->items);
        json_add_text(out, "verdict", judged->verdict);
        buffer_printf(out, ", \"bytes_per_second\": %.6g}", judged->bytes_per_ms * 1000);
    }
    if (members->count)
        buffer_add_text(out, "]");
}
