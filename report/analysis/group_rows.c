#include "report/analysis/group_rows.h"

#include "base/text.h"
#include "snapshot/memory_groups.h"

static const char *count_text(struct arena *home, const struct sheet *sheet,
                              const struct memory_group *group) {
    const char *change = "";
    if (sheet->difference)
        change = group->count > 0 ? " more" : " fewer";
    const char *text = arena_printf(
        home, "%s%s %s%s", text_count(llabs(group->count), false).text, change,
        group->kind == MEMORY_OPEN_FILES ? "open file" : "mapping", text_plural(group->count));
    if (!group->each_bytes)
        return text;
    return arena_printf(home, "%s of %s", text, text_bytes(group->each_bytes, false).text);
}

static const char *label_of(struct arena *home, const struct sheet *sheet,
                            const struct memory_group *group, enum group_rows_style style) {
    const char *label = group->name;
    if (style == GROUP_ROWS_WITH_COUNTS && group->count)
        label = arena_printf(home, "%s: %s", label, count_text(home, sheet, group));
    if (group->kind == MEMORY_SHARED)
        return arena_printf(home, "%s, which cannot be reclaimed", label);
    if (group->kind == MEMORY_OPEN_FILES)
        return arena_printf(home, "%s, not mapped", label);
    return label;
}

void group_rows_add(struct sheet *sheet, enum group_rows_style style, unsigned kinds) {
    struct snapshot *snapshot = sheet->snapshot;
    memory_groups_join_sizes(snapshot,
                             style == GROUP_ROWS_OF_SERIES ? INT64_MAX : FEWEST_OF_ONE_SIZE);
    VEC_EACH (group, snapshot->groups) {
        if (!(kinds >> group->kind & 1))
            continue;
        struct frame label = {.function = label_of(&snapshot->arena, sheet, group, style),
                              .flags = FRAME_LABEL};
        uint32_t frame = snapshot_add_frame(snapshot, label);
        struct stack *stack = snapshot_add_stack(snapshot, &frame, 1);
        stack->figures[RESIDENT_BYTES] = group->resident_bytes;
        stack->figures[PRIVATE_BYTES] = group->private_bytes;
        snapshot->totals[RESIDENT_BYTES] += group->resident_bytes;
        snapshot->totals[PRIVATE_BYTES] += group->private_bytes;
        sheet_edit_row(sheet, snapshot->stacks.count - 1)->memory_kind = group->kind;
    }
    snapshot->groups.count = 0;
}

int64_t group_rows_total(const struct snapshot *snapshot, enum figure figure) {
    int64_t total = snapshot->totals[figure];
    VEC_EACH (group, snapshot->groups) {
        if (figure == RESIDENT_BYTES)
            total += group->resident_bytes;
        else if (figure == PRIVATE_BYTES)
            total += group->private_bytes;
    }
    return total;
}
