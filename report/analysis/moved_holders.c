#include "report/analysis/moved_holders.h"

#include "base/text.h"
#include "snapshot/holders.h"

#include <math.h>
#include <string.h>

enum { NOTABLE_PARTS = 100 }; /* a holder counts from one part in so many of the heap */

struct side {
    const struct snapshot *snapshot;
    double *bytes;     /* by holder: all under it. At 0, the whole heap's */
    uint32_t *common;  /* by holder: its number among those of both sides */
    double *of_common; /* by that number */
};

static struct side weigh(const struct sheet *sheet, struct snapshot *both, size_t most_holders) {
    const struct snapshot *snapshot = sheet->snapshot;
    size_t count = snapshot->holders.count;
    struct side side = {.snapshot = snapshot,
                        .bytes = must_calloc(count + 1, sizeof(double)),
                        .common = must_calloc(count + 1, sizeof(uint32_t)),
                        .of_common = must_calloc(most_holders + 1, sizeof(double))};
    VEC_EACH (stack, snapshot->stacks)
        side.bytes[sheet_row(sheet, stack)->holder] += (double)stack->figures[LIVE_BYTES];
    for (uint32_t id = (uint32_t)count; id; id--) {
        side.bytes[holder_at(snapshot, id)->parent] += side.bytes[id];
        side.of_common[holder_import_from_any_build(both, snapshot, id, side.common)] =
            side.bytes[id];
    }
    return side;
}

/* Whether it is a notable structure, most of which the other side does not have at that path. */
static bool is_only_here(const struct side *side, const struct side *other, uint32_t id) {
    return holder_at(side->snapshot, id)->kind == STEP_BLOCK &&
           side->bytes[id] * NOTABLE_PARTS > side->bytes[0] &&
           other->of_common[side->common[id]] * 2 < side->bytes[id];
}

/* Whether a scan might as well have taken another way there. */
static bool is_loosely_held(const struct snapshot *snapshot, uint32_t id) {
    return holder_doubted(snapshot, id) ||
           text_same(holder_at(snapshot, holder_at(snapshot, id)->parent)->name, SKIPPED_STEPS);
}

/* The nearest holder, from `id` up, that is a root or has a name from the program's source. */
static uint32_t skip_untyped_steps(const struct snapshot *snapshot, uint32_t id) {
    while (holder_is_untyped_step(holder_at(snapshot, id)))
        id = holder_at(snapshot, id)->parent;
    return id;
}

/* Untyped steps come and go, as an array is enlarged, so they make no other path. */
static bool have_like_paths(const struct side sides[2], uint32_t earlier, uint32_t later) {
    while (earlier && later) {
        const struct holder *a =
            holder_at(sides[0].snapshot, skip_untyped_steps(sides[0].snapshot, earlier));
        const struct holder *b =
            holder_at(sides[1].snapshot, skip_untyped_steps(sides[1].snapshot, later));
        if (a->kind != b->kind || strcmp(a->name, b->name) != 0)
            return false;
        earlier = a->parent;
        later = b->parent;
    }
    return earlier == later;
}

/* The later side's holder that took the structure over, or 0. */
static uint32_t find_heir(const struct side sides[2], uint32_t earlier) {
    const char *name = holder_at(sides[0].snapshot, earlier)->name;
    bool was_loose = is_loosely_held(sides[0].snapshot, earlier);
    uint32_t heir = 0;
    for (uint32_t id = 1; id <= sides[1].snapshot->holders.count; id++)
        if (is_only_here(&sides[1], &sides[0], id) &&
            !strcmp(holder_at(sides[1].snapshot, id)->name, name) &&
            (was_loose || is_loosely_held(sides[1].snapshot, id) ||
             have_like_paths(sides, earlier, id)) &&
            (!heir || sides[1].bytes[id] > sides[1].bytes[heir]))
            heir = id;
    return heir;
}

void moved_holders_pair(const struct sheet *const sheets[2], struct snapshot *result,
                        uint32_t *const known[2]) {
    size_t count = sheets[0]->snapshot->holders.count;
    size_t most_holders = count + sheets[1]->snapshot->holders.count;
    struct snapshot *both = snapshot_new();
    struct side sides[] = {weigh(sheets[0], both, most_holders),
                           weigh(sheets[1], both, most_holders)};
    bool *has_moved = must_calloc(count + 1, sizeof *has_moved);
    for (uint32_t id = 1; id <= count; id++) {
        has_moved[id] = has_moved[holder_at(sides[0].snapshot, id)->parent];
        if (has_moved[id] || !is_only_here(&sides[0], &sides[1], id))
            continue;
        uint32_t heir = find_heir(sides, id);
        has_moved[id] = heir;
        known[0][id] = holder_import_from_any_build(result, sides[1].snapshot, heir, known[1]);
    }
    free(has_moved);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        free(sides[i].bytes);
        free(sides[i].common);
        free(sides[i].of_common);
    }
    snapshot_free(both);
}
