#include "report/text/findings_text.h"

#include "report/text/holder_text.h"
#include "report/text/terminal.h"

#include <sys/param.h>

enum { JSON_LIMIT_BYTES = 32000, TEXT_LIMIT_BYTES = 400, MOST_SIZES = 6, MOST_MESSAGES = 6 };

static void add_short_text(struct buffer *out, const char *name, const char *text) {
    struct buffer start = {0};
    if (text) {
        terminal_add_start(&start, text, TEXT_LIMIT_BYTES);
        json_add_text(out, name, buffer_text(&start));
    }
    VEC_FREE(start);
}

static void begin_plain(struct buffer *out, const struct finding *finding) {
    buffer_add_text(out, "\n  {");
    json_add_text(out, "kind", finding_kind_names[finding->kind]);
    json_add_number(out, "bytes", finding->bytes);
    if (finding->verdict != NO_VERDICT)
        json_add_text(out, "verdict", verdict_names[finding->verdict]);
    json_add_text(out, "confidence", finding->doubt ? "doubtful" : "sure");
    add_short_text(out, "doubt", finding->doubt);
    add_short_text(out, "summary", finding->summary);
    add_short_text(out, "detail", finding->made_in);
    add_short_text(out, "next", text_or(finding->next, ""));
    if (finding->pid) {
        json_add_number(out, "pid", finding->pid);
        json_add_number(out, "processes", (int64_t)finding->process_count);
    }
}

void findings_json_begin(struct buffer *out, const struct finding *finding,
                         struct source_files *files) {
    begin_plain(out, finding);
    if (!finding->stack) {
        buffer_add_text(out, ", \"frames\": []");
        return;
    }
    struct json_frames frames = {0};
    if (sheet_row(finding->sheet, finding->stack)->holder) {
        buffer_add_text(out, ", \"holder\": {");
        holder_json_add_holder(out, &frames.arena, finding->sheet, finding->stack);
        buffer_add_text(out, "}");
    }
    json_add_frames(out, &frames, finding->sheet, finding->stack);
    arena_release(&frames.arena);
    struct quoted_line line = {0};
    if (files)
        line = source_files_line_of(files, finding);
    if (!line.text)
        return;
    buffer_add_text(out, ", \"source\": {");
    json_add_text(out, "file", line.file);
    json_add_number(out, "line", line.number);
    json_add_text(out, "text", line.text);
    json_add_bool(out, "is_newer_than_build", line.is_newer);
    buffer_add_text(out, "}");
}

/* A finding that is too long for its share of `room` loses its holder and frames, and at the worst
 * all but its figures. */
static void add_list(struct buffer *out, const char *name, const struct finding_list *list,
                     size_t most, size_t room, struct source_files *files) {
    enum { BARE_BYTES = 200 };
    size_t count = MIN(list->count, most), end = out->count + room;
    buffer_printf(out, ",\n \"%s\": [", name);
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(out, i ? "," : "");
        size_t start = out->count, own_end = end - (count - i) * BARE_BYTES;
        struct finding finding = list->items[i];
        findings_json_begin(out, &finding, files);
        finding.stack = NULL;
        if (out->count > own_end) {
            out->count = start;
            findings_json_begin(out, &finding, NULL);
        }
        if (out->count > own_end) {
            out->count = start;
            finding.made_in = finding.next = NULL;
            finding.summary = "…";
            finding.doubt = finding.doubt ? "…" : NULL;
            findings_json_begin(out, &finding, NULL);
        }
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "]");
}

static void add_messages(struct buffer *out, const char *name, const char *const *texts,
                         size_t count) {
    buffer_printf(out, ",\n \"%s\": [", name);
    for (size_t i = 0; i < MIN(count, MOST_MESSAGES); i++) {
        struct buffer start = {0};
        buffer_add(&start, texts[i], strnlen(texts[i], TEXT_LIMIT_BYTES));
        buffer_add_text(out, i ? ", " : "");
        text_add_json(out, buffer_text(&start));
        VEC_FREE(start);
    }
    buffer_add_text(out, "]");
}

void report_findings_json(FILE *file, const struct findings *findings, struct source_files *files) {
    enum { SIZES_BYTES = 7000, LEAST_ROOM_BYTES = 4000 };
    struct arena arena = {0};
    struct buffer out = {0};
    buffer_add_text(&out, "{\"format\": 1");
    add_short_text(&out, "summary", findings_headline(&arena, findings));
    if (findings->pid)
        json_add_number(&out, "pid", findings->pid);
    json_add_number(&out, "processes", (int64_t)findings->process_count);
    json_add_number(&out, "looks", (int64_t)findings->look_count);
    if (findings->span_ms > 0)
        json_add_number(&out, "span_ms", (int64_t)MIN(findings->span_ms, (double)FIGURE_LIMIT));
    if (findings->rss_bytes >= 0)
        json_add_number(&out, "rss_bytes", findings->rss_bytes);
    if (findings->is_of_change)
        json_add_number(&out, "growth_bytes", findings->total_bytes);
    json_add_number(&out, "explained_bytes", findings->explained_bytes);
    add_short_text(&out, "control_group", findings->bill);
    add_messages(&out, "warnings", findings->warnings.items, findings->warnings.count);
    add_messages(&out, "notes", findings->notes.items, findings->notes.count);
    size_t used = MIN(out.count + SIZES_BYTES, JSON_LIMIT_BYTES - LEAST_ROOM_BYTES);
    add_list(&out, "findings", &findings->list, SIZE_MAX, JSON_LIMIT_BYTES - used, files);
    if (findings->is_of_change)
        add_list(&out, "largest", &findings->largest, MOST_SIZES, SIZES_BYTES, files);
    buffer_add_text(&out, "}\n");
    json_flush(&out, file, true);
    arena_release(&arena);
}
