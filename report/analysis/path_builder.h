/* path_builder.h: makes of a stack the path that a view shows: picks its frames, simplifies or
 * groups them, and cuts it to the view's depth and width. */
#pragma once
#include "report/analysis/view.h"

struct path_builder;

struct built_path {
    const uint32_t *frames; /* innermost first; valid until the next path is built */
    size_t depth;
    uint8_t optimised_language; /* as in `struct row` */
    bool frees_late, has_nameless_callee;
    bool is_shortened; /* the view's depth or width left out outer frames */
};

/* What the first frames of the paths built so far lack. */
struct missing_names {
    bool has_unnamed_frames;
    const char *module_without_lines; /* one of the user's own, or NULL. It lives in `to` */
};

/* It takes stacks of `from`, and adds their paths' frames to `to`. Borrows all three arguments. */
struct path_builder *path_builder_new(const struct snapshot *from, const struct view *view,
                                      struct snapshot *to);
void path_builder_free(struct path_builder *builder);

struct built_path path_builder_build(struct path_builder *builder, const struct stack *stack,
                                     size_t number);
struct missing_names path_builder_missing_names(const struct path_builder *builder);

/* A bit for each kind of the view's patterns that matches a frame of the stack, shown or not. */
unsigned path_builder_kinds_matching(struct path_builder *builder, const struct stack *stack);
/* Whether a pattern of that kind matches any frame of `from`. */
bool path_builder_any_frame_matches(struct path_builder *builder, enum pattern_kind kind);
