#include "report/text/event_lines.h"

#include "report/text/json.h"
#include "report/text/terminal.h"

#include <inttypes.h>

/* Makes the paths of the stacks that have come since the last call. */
static void add_paths(struct event_lines *lines) {
    struct snapshot news = *lines->snapshot;
    news.stacks.items += lines->paths.count;
    news.stacks.count -= lines->paths.count;
    struct view view = *lines->view;
    view.merges_addresses = view.merges_caller_lines = view.simplifies;
    struct sheet sheet = sheet_of(&news);
    struct view_result viewed = view_apply(&sheet, &view, false);
    struct json_frames frames = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < news.stacks.count; i++) {
        if (viewed.stack_map[i] == UINT32_MAX) {
            VEC_PUSH(lines->paths, NULL);
            continue;
        }
        const struct stack *stack = &viewed.sheet->snapshot->stacks.items[viewed.stack_map[i]];
        text.count = 0;
        if (lines->as_json) {
            json_add_text(&text, "heap", stack->heap);
            json_add_frames(&text, &frames, viewed.sheet, stack);
        } else {
            terminal_add_path(&text, viewed.sheet->snapshot, stack,
                              sheet_row(viewed.sheet, stack)->is_shortened);
        }
        VEC_PUSH(lines->paths, arena_strdup(&lines->arena, buffer_text(&text)));
    }
    VEC_FREE(text);
    arena_release(&frames.arena);
    view_result_release(&viewed);
}

void event_lines_add(struct buffer *out, struct event_lines *lines, const struct event *event) {
    static const char *const names[EVENT_KINDS] = {
        [EVENT_ALLOC] = "alloc",
        [EVENT_FREE] = "free",
        [EVENT_MAP] = "map",
        [EVENT_UNMAP] = "unmap",
        [EVENT_NAMED_ALLOC] = "heap_alloc",
        [EVENT_NAMED_FREE] = "heap_free",
    };
    if (event->stack >= lines->paths.count)
        add_paths(lines);
    const char *path = lines->paths.items[event->stack];
    if (!path)
        return;
    if (lines->as_json) {
        buffer_add_text(out, "{\"format\": 1");
        json_add_text(out, "event", names[event->kind]);
        json_add_number(out, "time_ms", event->time_ms);
        json_add_number(out, "thread", event->thread.tid);
        json_add_text(out, "thread_name", event->thread.name);
        json_add_number(out, "address", (int64_t)event->address);
        json_add_number(out, "size", (int64_t)event->size);
    } else {
        buffer_printf(out, "%5" PRId64 ".%03d %7u  %-10s %12" PRIx64 " %11" PRIu64 "  ",
                      event->time_ms / 1000, (int)(event->time_ms % 1000), event->thread.tid,
                      names[event->kind], event->address, event->size);
    }
    buffer_add_text(out, path);
    buffer_add_text(out, lines->as_json ? "}\n" : "\n");
}

void event_lines_release(struct event_lines *lines) {
    VEC_FREE(lines->paths);
    arena_release(&lines->arena);
}
