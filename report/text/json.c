#include "report/text/json.h"

#include "report/analysis/estimate.h"
#include "report/analysis/memory.h"
#include "snapshot/languages.h"

enum { FLUSH_BYTES = 1 << 16 };

static void add_name(struct buffer *out, const char *name) {
    bool is_first = out->count && out->items[out->count - 1] == '{';
    buffer_add_text(out, is_first ? "\"" : ", \"");
    buffer_add_text(out, name);
    buffer_add_text(out, "\": ");
}

void json_add_number(struct buffer *out, const char *name, int64_t value) {
    add_name(out, name);
    uint64_t magnitude = (uint64_t)value;
    if (value < 0) {
        buffer_add_text(out, "-");
        magnitude = -magnitude;
    }
    buffer_add_decimal(out, magnitude);
}

const char *json_bool_text(bool value) {
    return value ? "true" : "false";
}

void json_add_bool(struct buffer *out, const char *name, bool value) {
    add_name(out, name);
    buffer_add_text(out, json_bool_text(value));
}

void json_add_text(struct buffer *out, const char *name, const char *text) {
    if (text) {
        add_name(out, name);
        text_add_json(out, text);
    }
}

static void add_if_true(struct buffer *out, const char *name, bool value) {
    if (value)
        json_add_bool(out, name, true);
}

static void add_figures(struct buffer *out, const struct snapshot *snapshot,
                        const int64_t *figures) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (snapshot_has(snapshot, figure) && figure != MAPPED_BYTES && figure != PINNED_BYTES)
            json_add_number(out, figure_table[figure].name, figures[figure]);
    if (snapshot_has(snapshot, INDIRECT_BYTES)) {
        json_add_number(out, "directly_lost_bytes",
                        figures[UNREACHABLE_BYTES] - figures[INDIRECT_BYTES]);
        json_add_number(out, "directly_lost_blocks",
                        figures[UNREACHABLE_BLOCKS] - figures[INDIRECT_BLOCKS]);
    }
}

/* Mapped and pinned bytes are no part of the heap, so their totals stand under "memory". */
static void add_memory_figures(struct buffer *out, const struct snapshot *snapshot,
                               const int64_t *figures) {
    if (snapshot_has(snapshot, MAPPED_BYTES))
        json_add_number(out, figure_table[MAPPED_BYTES].name, figures[MAPPED_BYTES]);
    if (snapshot_has(snapshot, PINNED_BYTES) && figures[PINNED_BYTES])
        json_add_number(out, figure_table[PINNED_BYTES].name, figures[PINNED_BYTES]);
}

/* Lists the classes from `first` to before `end` that have blocks. Adds nothing if none has. */
static void add_classes(struct buffer *out, const char *name, const char *bound_name,
                        const struct histogram *histogram, unsigned first, unsigned end) {
    bool is_open = false;
    for (unsigned class = first; class < end; class ++) {
        if (!histogram_count(histogram, class))
            continue;
        if (is_open) {
            buffer_add_text(out, ", {");
        } else {
            add_name(out, name);
            buffer_add_text(out, "[{");
            is_open = true;
        }
        if (histogram_bound(class))
            json_add_number(out, bound_name, histogram_bound(class));
        json_add_number(out, "blocks", histogram_count(histogram, class));
        buffer_add_text(out, "}");
    }
    if (is_open)
        buffer_add_text(out, "]");
}

static bool is_reported(const struct snapshot *snapshot, enum fact fact) {
    if (!snapshot_knows(snapshot, fact))
        return false;
    if (fact == FACT_FORKED_MS)
        return snapshot->facts[fact] != 0;
    return fact != FACT_RUN_ID && fact != FACT_RUNNER_PID && fact != FACT_HOLDER_COUNT;
}

static const char *short_name_of(enum fact fact) {
    const char *dot = strchr(fact_names[fact], '.');
    return dot ? dot + 1 : fact_names[fact];
}

static void add_facts(struct buffer *out, const struct snapshot *snapshot, enum fact first,
                      enum fact end) {
    for (enum fact fact = first; fact < end; fact++)
        if (is_reported(snapshot, fact))
            json_add_number(out, short_name_of(fact), snapshot->facts[fact]);
}

static void add_list(struct buffer *out, const char *name, const struct message_list *list) {
    if (!list->count)
        return;
    add_name(out, name);
    buffer_add_text(out, "[");
    for (size_t i = 0; i < list->count; i++) {
        if (i)
            buffer_add_text(out, ", ");
        text_add_json(out, list->items[i].text);
    }
    buffer_add_text(out, "]");
}

void json_add_notes(struct buffer *out, const struct snapshot *snapshot) {
    add_list(out, "warnings", &snapshot->warnings);
    add_list(out, "notes", &snapshot->notes);
}

void json_begin(struct buffer *out, const struct sheet *sheet, const struct message_list *notes) {
    const struct snapshot *snapshot = sheet->snapshot;
    buffer_add_text(out, "{\"format\": 1");
    for (int field = 0; field < TEXT_ALLOCATOR; field++)
        json_add_text(out, text_field_names[field], snapshot->texts[field]);
    if (sheet->difference)
        json_add_text(out, "before_name", sheet->difference->before_name);
    json_add_text(out, "matched_by", matching_names[sheet->matched_by]);
    add_facts(out, snapshot, 0, FACT_CGROUP_LIMIT_BYTES);
    json_add_bool(out, "exact", !snapshot->warnings.count);
    add_list(out, "warnings", &snapshot->warnings);
    add_list(out, "notes", notes);
    buffer_add_text(out, ",\n \"totals\": {");
    add_figures(out, snapshot, snapshot->totals);
    if (estimate_applies(snapshot))
        json_add_number(out, "live_bytes_error", estimate_total_error(sheet, LIVE_BYTES));
    buffer_add_text(out, "}");
    bool has_memory_facts = snapshot->has_facts >> FACT_RSS_BYTES; /* they are the last facts */
    if (has_memory_facts || snapshot_has(snapshot, MAPPED_BYTES)) {
        buffer_add_text(out, ",\n \"memory\": {");
        add_facts(out, snapshot, FACT_RSS_BYTES, FACT_COUNT);
        for (int field = TEXT_ALLOCATOR; field < TEXT_COUNT; field++)
            json_add_text(out, text_field_names[field], snapshot->texts[field]);
        add_memory_figures(out, snapshot, snapshot->totals);
        buffer_add_text(out, "}");
    }
    if (snapshot_knows(snapshot, FACT_CGROUP_USED_BYTES)) {
        buffer_add_text(out, ",\n \"cgroup\": {");
        add_facts(out, snapshot, FACT_CGROUP_LIMIT_BYTES, FACT_RSS_BYTES);
        buffer_add_text(out, "}");
    }
}

void json_add_unexplained(struct buffer *out, const struct balance *change) {
    struct arena arena = {0};
    const char *verdict = memory_verdict(&arena, change);
    if (verdict) {
        buffer_add_text(out, ",\n \"unexplained\": {");
        json_add_text(out, "summary", verdict);
        json_add_text(out, "metric", figure_table[balance_lead(change)].name);
        buffer_add_text(out, "}");
    }
    arena_release(&arena);
}

void json_add_hidden(struct buffer *out, const struct view_result *viewed) {
    static const char *const names[HIDDEN_REASONS] = {
        [HIDDEN_UNFOCUSED] = "unfocused",   [HIDDEN_IGNORED] = "ignored",
        [HIDDEN_SUPPRESSED] = "suppressed", [HIDDEN_SMALL] = "small",
        [HIDDEN_NOISE] = "noise",
    };
    bool is_open = false;
    for (int reason = 0; reason < HIDDEN_REASONS; reason++) {
        if (!viewed->hidden[reason].stacks)
            continue;
        if (!is_open)
            buffer_add_text(out, ",\n \"hidden\": {");
        is_open = true;
        add_name(out, names[reason]);
        buffer_add_text(out, "{");
        json_add_number(out, "stacks", (int64_t)viewed->hidden[reason].stacks);
        add_figures(out, viewed->sheet->snapshot, viewed->hidden[reason].figures);
        add_memory_figures(out, viewed->sheet->snapshot, viewed->hidden[reason].figures);
        buffer_add_text(out, "}");
    }
    if (is_open)
        buffer_add_text(out, "}");
}

static const char *frame_text(struct json_frames *frames, const struct snapshot *snapshot,
                              uint32_t id) {
    if (!frames->texts)
        frames->texts = ARENA_NEW(&frames->arena, const char *, snapshot->frames.count);
    if (frames->texts[id])
        return frames->texts[id];
    const struct frame *frame = &snapshot->frames.items[id];
    const struct module *module = frame_module(snapshot, frame);
    struct buffer text = {0};
    buffer_add_text(&text, "{");
    json_add_text(&text, "function", frame->function);
    json_add_text(&text, "file", frame->file);
    if (frame->line)
        json_add_number(&text, "line", frame->line);
    json_add_text(&text, "language", frame_language(frame));
    json_add_text(&text, "shared_with", frame->shared_with);
    add_if_true(&text, "inlined", frame->flags & FRAME_INLINED);
    add_if_true(&text, "below_threshold", frame->flags & FRAME_HIDDEN);
    if (module) {
        json_add_text(&text, "module", text_basename(module->path));
        json_add_text(&text, "build_id", module->build_id);
    }
    if (frame->flags & FRAME_HAS_OFFSET)
        json_add_number(&text, "offset", (int64_t)frame->offset);
    else if (frame->address)
        json_add_number(&text, "address", (int64_t)(frame->address - 1));
    buffer_add_text(&text, "}");
    frames->texts[id] = arena_strndup(&frames->arena, text.items, text.count);
    VEC_FREE(text);
    return frames->texts[id];
}

/* Why a path stops short, given the flags of its outermost frame. NULL if it is whole. */
static const char *truncation_text(uint32_t end_flags, bool is_shortened) {
    if (end_flags & FRAME_BROKEN)
        return "no unwind information";
    if (end_flags & FRAME_FOLDED)
        return "folded";
    if (end_flags & FRAME_CUT || is_shortened)
        return "depth";
    return NULL;
}

void json_add_frames(struct buffer *out, struct json_frames *frames, const struct sheet *sheet,
                     const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    uint32_t depth = stack->depth;
    uint32_t end_flags = 0;
    if (depth)
        end_flags = stack_frame(snapshot, stack, depth - 1)->flags;
    if (end_flags & (FRAME_CUT | FRAME_BROKEN))
        depth--; /* that frame is only a mark, which "truncated" stands for */
    json_add_text(out, "truncated",
                  truncation_text(end_flags, sheet_row(sheet, stack)->is_shortened));
    add_if_true(out, "may_be_hidden", sheet_row(sheet, stack)->may_be_hidden);
    add_name(out, "frames");
    buffer_add_text(out, "[");
    for (uint32_t level = 0; level < depth; level++) {
        if (level)
            buffer_add_text(out, ", ");
        buffer_add_text(out, frame_text(frames, snapshot, stack->frames[level]));
    }
    buffer_add_text(out, "]");
}

void json_begin_stack(struct buffer *out, struct json_frames *frames, const struct sheet *sheet,
                      const struct stack *stack) {
    const struct snapshot *snapshot = sheet->snapshot;
    buffer_add_text(out, "\n  {");
    json_add_text(out, "heap", stack->heap);
    add_figures(out, snapshot, stack->figures);
    add_memory_figures(out, snapshot, stack->figures);
    add_classes(out, "sizes", "up_to_bytes", &stack->histogram, 0, SIZE_CLASSES);
    add_classes(out, "lifetimes", "under_ms", &stack->histogram, SIZE_CLASSES, HISTOGRAM_CLASSES);
    if (estimate_applies(snapshot))
        json_add_number(out, "live_bytes_error", estimate_error(sheet, stack, LIVE_BYTES));
    add_if_true(out, "within_error", estimate_is_noise(sheet, stack, LIVE_BYTES));
    json_add_frames(out, frames, sheet, stack);
}

void json_flush(struct buffer *out, FILE *file, bool is_last) {
    if (out->count >= FLUSH_BYTES || (is_last && out->count)) {
        fwrite(out->items, 1, out->count, file);
        out->count = 0;
    }
    if (is_last)
        VEC_FREE(*out);
}
