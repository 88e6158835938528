#include "report/html/html.h"

#include "report/analysis/compare.h"
#include "report/analysis/verdict.h"
#include "report/html/conclusion.h"
#include "report/html/run.h"
#include "report/html/values.h"
#include "report/text/json.h"
#include "snapshot/function_names.h"
#include "snapshot/languages.h"

#include <inttypes.h>

#define DATA_MARK "@DATA@"
#define POLICY_END "img-src data:"

/* cmake/BundlePage.cmake makes this file from report/web/. */
__asm__(".pushsection .rodata\n"
        "html_template: .incbin \"" HTML_TEMPLATE_FILE "\"\n"
        ".byte 0\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char html_template[];

struct numbers {
    uint32_t *items;
    size_t count, capacity;
};

static void add_numbers(struct buffer *out, const char *name, const uint32_t *items, size_t count) {
    buffer_printf(out, ",\n\"%s\":[", name);
    for (size_t i = 0; i < count; i++) {
        if (i)
            buffer_add_byte(out, ',');
        buffer_add_decimal(out, items[i]);
    }
    buffer_add_byte(out, ']');
}

static void add_figure_info(struct buffer *out, const struct figure_info *figure) {
    html_separate(out);
    buffer_printf(out, "{\"name\":\"%s\",\"title\":\"%s\",\"is_bytes\":%s,\"partner\":%d}",
                  figure->name, figure->title, json_bool_text(figure->is_bytes), figure->partner);
}

static void add_vocabulary(struct buffer *out) {
    buffer_printf(out, ",\"size_classes\":%d,\"figures\":[", SIZE_CLASSES);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        add_figure_info(out, &figure_table[i]);
    for (size_t i = 0; i < COUNT_OF(html_held_figures); i++)
        add_figure_info(out, &html_held_figures[i]);
    buffer_add_text(out, "],\"verdict_names\":[");
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        html_separate(out);
        buffer_printf(out, "\"%s\"", verdict_names[verdict]);
    }
    buffer_add_text(out, "],\"bounds\":[");
    for (unsigned i = 0; i < HISTOGRAM_CLASSES; i++) {
        html_separate(out);
        buffer_printf(out, "%" PRId64, histogram_bound(i));
    }
    buffer_add_byte(out, ']');
}

static void add_frames(struct buffer *out, const struct snapshot *snapshot) {
    struct arena arena = {0};
    struct names texts = {0};
    struct buffer text = {0};
    struct numbers names = {0}, places = {0}, marks = {0};
    VEC_EACH (frame, snapshot->frames) {
        const struct module *module = frame_module(snapshot, frame);
        text.count = 0;
        frame_add_name(&text, snapshot, frame);
        frame_add_sharers(&text, frame);
        if (frame_is_of_language(frame) && frame->file) /* two __init__ are two functions */
            buffer_printf(&text, "\n%s", frame->file);
        VEC_PUSH(names, names_id(&texts, &arena, buffer_text(&text)));
        text.count = 0;
        if (frame->file && frame->line)
            buffer_printf(&text, "%s:%u", frame->file, frame->line);
        else if (module && frame->function)
            buffer_add_text(&text, module->path);
        VEC_PUSH(places, names_id(&texts, &arena, buffer_text(&text)));
        if (frame->flags & FRAME_HIDDEN)
            VEC_PUSH(marks, (uint32_t)names.count - 1);
    }
    const char **shown = arena_copy(&arena, texts.list.items, texts.list.count * sizeof *shown);
    for (size_t i = 0; i < names.count; i++) {
        const struct frame *frame = &snapshot->frames.items[i];
        const char *key = texts.list.items[names.items[i]];
        if (frame_is_of_language(frame) && frame->file)
            shown[names.items[i]] =
                arena_strndup(&arena, key, strlen(key) - strlen(frame->file) - 1);
    }
    html_add_texts(out, "texts", shown, texts.list.count);
    add_numbers(out, "frame_names", names.items, names.count);
    add_numbers(out, "frame_places", places.items, places.count);
    add_numbers(out, "hidden_frames", marks.items, marks.count);
    VEC_FREE(names);
    VEC_FREE(places);
    VEC_FREE(marks);
    VEC_FREE(text);
    names_release(&texts);
    arena_release(&arena);
}

/* Stacks share their outer frames. Node 0 is the empty stack. */
struct prefix_tree {
    struct numbers parents, frames;
    struct index index;
};

static uint32_t descend(struct prefix_tree *tree, uint32_t parent, uint32_t frame) {
    uint64_t hash = hash_mix(hash_mix(0, parent), frame);
    INDEX_EACH (id, &tree->index, hash)
        if (tree->parents.items[id] == parent && tree->frames.items[id] == frame)
            return id;
    index_add(&tree->index, hash, (uint32_t)tree->parents.count);
    VEC_PUSH(tree->parents, parent);
    VEC_PUSH(tree->frames, frame);
    return (uint32_t)tree->parents.count - 1;
}

/* A named heap becomes the innermost frame of its stacks, which keeps them apart in every view. */
static void add_stacks(struct buffer *out, struct snapshot *snapshot) {
    struct prefix_tree tree = {0};
    struct numbers stack_nodes = {0};
    VEC_PUSH(tree.parents, 0);
    VEC_PUSH(tree.frames, 0);
    VEC_EACH (stack, snapshot->stacks) {
        uint32_t node = 0;
        for (uint32_t level = stack->depth; level--;)
            node = descend(&tree, node, stack->frames[level]);
        if (stack->heap) {
            struct frame label = {.function = arena_printf(&snapshot->arena, "[%s]", stack->heap),
                                  .flags = FRAME_LABEL};
            node = descend(&tree, node, snapshot_add_frame(snapshot, label));
        }
        VEC_PUSH(stack_nodes, node);
    }
    for (size_t node = 0; node < tree.parents.count; node++) /* small numbers are shorter */
        tree.parents.items[node] = (uint32_t)node - tree.parents.items[node];
    add_numbers(out, "node_steps", tree.parents.items, tree.parents.count);
    add_numbers(out, "node_frames", tree.frames.items, tree.frames.count);
    add_numbers(out, "stack_nodes", stack_nodes.items, stack_nodes.count);
    VEC_FREE(tree.parents);
    VEC_FREE(tree.frames);
    VEC_FREE(stack_nodes);
    index_release(&tree.index);
}

static void add_data(struct buffer *out, const struct page *page, const struct page_part *part) {
    const struct snapshot_series *runs = part->runs;
    size_t count = part->run_count;
    struct view view = page->view;
    struct stack_map map = {0};
    struct sheet first = sheet_of(runs[0].catalogue);
    struct sheet last = sheet_of(runs[count - 1].catalogue);
    struct sheet *joined = NULL;
    if (count == 2)
        joined = compare_sheets(&first, &last, &map);
    view.merges_addresses = true;
    struct view_result stacks = view_apply(joined ? joined : &first, &view, false);
    struct view path_view = {.merges_addresses = true, .merges_caller_lines = true};
    struct view_result paths = view_apply(stacks.sheet, &path_view, false);
    struct html_numbers numbers = {.stack_of = stacks.stack_map,
                                   .path_of = paths.stack_map,
                                   .stack_count = stacks.sheet->snapshot->stacks.count,
                                   .path_count = paths.sheet->snapshot->stacks.count};
    buffer_add_text(out, "{\"version\":\"" MTRACE_VERSION "\"");
    json_add_bool(out, "is_served", page->is_served);
    json_add_bool(out, "has_ended", page->has_ended);
    html_add_conclusion(out, &part->findings, page->files);
    if (page->files)
        html_add_sources(out, stacks.sheet->snapshot, page->files);
    json_add_text(out, "matched_by", joined ? matching_names[joined->matched_by] : "");
    json_add_number(out, "path_count", (int64_t)numbers.path_count);
    add_vocabulary(out);
    add_stacks(out, stacks.sheet->snapshot);
    add_frames(out, stacks.sheet->snapshot);
    add_numbers(out, "stack_paths", numbers.path_of, numbers.stack_count);
    buffer_add_text(out, ",\n\"runs\":[");
    for (size_t side = 0; side < count; side++) {
        uint32_t *ids = side ? map.from_after : map.from_before;
        numbers.stack_of = stacks.stack_map;
        if (ids) { /* they lead to the joined sheet's stacks; make them lead on to the page's */
            for (size_t i = 0; i < runs[side].catalogue->stacks.count; i++)
                ids[i] = stacks.stack_map[ids[i]];
            numbers.stack_of = ids;
        }
        html_separate(out);
        html_add_run(out, &runs[side], numbers);
    }
    buffer_add_text(out, "]}");
    free(map.from_before);
    free(map.from_after);
    view_result_release(&paths);
    view_result_release(&stacks);
    sheet_free(joined);
}

void html_write(struct buffer *out, const struct page *page) {
    const char *policy = strstr(html_template, POLICY_END);
    const char *mark = strstr(html_template, DATA_MARK);
    buffer_add(out, html_template, (size_t)(policy - html_template));
    if (page->is_served)
        buffer_add_text(out, "connect-src 'self'; ");
    buffer_add(out, policy, (size_t)(mark - policy));
    VEC_EACH (part, page->parts) {
        if (part->pid)
            buffer_printf(out,
                          "</script>\n<script id=\"data-%" PRId64 "\" type=\"application/json\">",
                          part->pid);
        add_data(out, page, part);
    }
    buffer_add_text(out, mark + strlen(DATA_MARK));
}
