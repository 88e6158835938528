#include "report/html/conclusion.h"

#include "report/html/values.h"
#include "report/text/findings_text.h"

#include <sys/param.h>

enum { LINES_ROUND_A_FRAME = 5, SOURCE_LIMIT_BYTES = 4 << 20 };

static void add_list(struct buffer *out, const char *name, const struct findings *findings,
                     const struct finding_list *list, struct source_files *files) {
    struct arena arena = {0};
    bool is_change = findings->is_of_change && list == &findings->list;
    buffer_printf(out, ",\"%s\":[", name);
    VEC_EACH (finding, *list) {
        html_separate(out);
        findings_json_begin(out, finding, files);
        json_add_text(out, "amount", finding_amount(&arena, finding, is_change));
        json_add_text(out, "where", finding_processes(&arena, findings, finding));
        json_add_text(out, "metric",
                      figure_table[finding->stack ? finding->figure : LIVE_BYTES].name);
        json_add_bool(out, "is_aside", finding->is_aside);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
    arena_release(&arena);
}

void html_add_conclusion(struct buffer *out, const struct findings *findings,
                         struct source_files *files) {
    if (!findings->process_count)
        return;
    struct arena arena = {0};
    buffer_add_text(out, ",\n\"conclusion\":{");
    json_add_text(out, "headline", findings_headline(&arena, findings));
    json_add_text(out, "from", findings->first_name);
    json_add_text(out, "to", findings->last_name);
    json_add_bool(out, "is_calm", findings->has_verdicts && !findings_have_growth(findings));
    add_list(out, "findings", findings, &findings->list, files);
    add_list(out, "largest", findings, &findings->largest, files);
    buffer_add_byte(out, '}');
    arena_release(&arena);
}

static int by_place(const void *left, const void *right) {
    const struct frame *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : ORDER(a->line, b->line);
}

/* Of the frames from `first` up to `end`, which are in one file and in order. */
static void add_file(struct buffer *out, const struct source_file *file, const struct frame *first,
                     const struct frame *end, bool is_newer) {
    html_separate(out);
    html_add_text(out, file->name);
    buffer_printf(out, ":{\"is_newer\":%s,\"lines\":{", json_bool_text(is_newer));
    size_t next = 1;
    for (const struct frame *frame = first; frame < end; frame++) {
        if (frame->line > LINES_ROUND_A_FRAME)
            next = MAX(next, frame->line - LINES_ROUND_A_FRAME);
        for (; next <= MIN((size_t)frame->line + LINES_ROUND_A_FRAME, file->line_count); next++) {
            html_separate(out);
            buffer_printf(out, "\"%zu\":", next);
            html_add_text(out, file->lines[next - 1]);
        }
    }
    buffer_add_text(out, "}}");
}

void html_add_sources(struct buffer *out, const struct snapshot *snapshot,
                      struct source_files *files) {
    VEC(struct frame) frames = {0};
    VEC_EACH (frame, snapshot->frames)
        if (frame->file && frame->line)
            VEC_PUSH(frames, *frame);
    VEC_SORT(frames, by_place);
    size_t end_of_room = out->count + SOURCE_LIMIT_BYTES;
    buffer_add_text(out, ",\n\"sources\":{");
    for (size_t first = 0, end = 0; first < frames.count && out->count < end_of_room; first = end) {
        const struct frame *frame = &frames.items[first];
        while (end < frames.count && !strcmp(frames.items[end].file, frame->file))
            end++;
        const struct source_file *file = source_files_find(files, frame->file);
        if (file->line_count)
            add_file(out, file, frame, frames.items + end,
                     source_file_is_newer(file, snapshot, frame));
    }
    buffer_add_byte(out, '}');
    VEC_FREE(frames);
}
