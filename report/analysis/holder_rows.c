#include "report/analysis/holder_rows.h"

#include "base/text.h"
#include "snapshot/holders.h"

static bool needs_holders(const struct snapshot *snapshot, struct error *err) {
    if (snapshot_knows(snapshot, FACT_HOLDER_COUNT))
        return true;
    const char *reason = "use `mtracer holders PID`, or trace with MTRACE_SCAN=1";
    const struct message *excuse = message_find(&snapshot->notes, NOTE_SCAN_FAILED);
    if (excuse)
        reason = excuse->text;
    const char *name = snapshot->texts[TEXT_NAME];
    if (name)
        return error_set(err, "snapshot %s holds no scan for holders: %s", name, reason);
    return error_set(err, "this snapshot holds no scan for holders: %s", reason);
}

static const char *size_class_name(struct arena *home, unsigned size_class) {
    int64_t least = 0;
    if (size_class)
        least = histogram_bound(size_class - 1) + 1;
    int64_t most = histogram_bound(size_class);
    if (!most)
        return arena_printf(home, "%s bytes or more", text_count(least, false).text);
    return arena_printf(home, "%s to %s bytes", text_count(least, false).text,
                        text_count(most, false).text);
}

static struct stack held_part(const struct stack *whole, const struct holding *holding) {
    return (struct stack){
        .frames = whole->frames,
        .depth = whole->depth,
        .allocator = whole->allocator,
        .figures = {[LIVE_BYTES] = holding->bytes, [LIVE_BLOCKS] = holding->blocks}};
}

static void add_held(struct sheet *sheet, struct stack part, uint32_t holder) {
    sheet_edit_row(sheet, sheet->snapshot->stacks.count)->holder = holder;
    VEC_PUSH(sheet->snapshot->stacks, part);
}

bool holder_rows_split(struct sheet *sheet, enum grouping grouping, struct error *err) {
    struct snapshot *snapshot = sheet->snapshot;
    members_release(&sheet->members); /* of a family of one */
    if (!needs_holders(snapshot, err))
        return false;
    const char *names[SIZE_CLASSES];
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        names[i] = size_class_name(&snapshot->arena, i);
    VEC_EACH (holding, snapshot->holdings) {
        uint32_t holder = holding->holder;
        if (grouping == BY_SIZE)
            holder = holder_add(snapshot, (struct holder){.parent = holder,
                                                          .kind = LEAF_SIZE,
                                                          .name = names[holding->size_class],
                                                          .line = holding->size_class});
        struct stack *whole = &snapshot->stacks.items[holding->stack];
        whole->figures[LIVE_BYTES] -= holding->bytes;
        whole->figures[LIVE_BLOCKS] -= holding->blocks;
        add_held(sheet, held_part(whole, holding), holder);
    }
    snapshot->holdings.count = 0;
    return true;
}

uint32_t holder_rows_import(struct snapshot *to, const struct snapshot *from, uint32_t holder,
                            const struct view *view, uint32_t *known) {
    if (view->grouping != BY_SIZE && holder_at(from, holder)->kind == LEAF_SIZE)
        holder = holder_at(from, holder)->parent;
    if (view->grouping == BY_HOLDER) {
        if (view->depth)
            holder = holder_ancestor(from, holder, view->depth);
        return holder_import(to, from, holder, known);
    }
    if (!known[holder]) {
        struct holder alone = *holder_at(from, holder);
        alone.parent = 0;
        known[holder] = holder_add(to, alone);
    }
    return known[holder];
}

static enum holder_kind root_kind(const struct snapshot *snapshot, uint32_t holder) {
    return holder_at(snapshot, holder_ancestor(snapshot, holder, 1))->kind;
}

bool holder_rows_is_lost(const struct snapshot *snapshot, uint32_t holder) {
    enum holder_kind root = root_kind(snapshot, holder);
    return root == ROOT_LOST || root == ROOT_CYCLE;
}

struct sheet *holder_rows_of_lost(const struct sheet *sheet, enum holder_kind root,
                                  const uint32_t *stack_map) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct sheet *lost = sheet_like(sheet);
    struct snapshot *cycles = lost->snapshot;
    uint32_t *holders = must_calloc(snapshot->holders.count + 1, sizeof *holders);
    uint32_t *frames = must_calloc(snapshot->frames.count, sizeof *frames);
    VEC_EACH (holding, snapshot->holdings) {
        const struct stack *whole = &snapshot->stacks.items[holding->stack];
        if (root_kind(snapshot, holding->holder) != root || (root == ROOT_LOST && whole->depth) ||
            (whole->figures[UNREACHABLE_BLOCKS] && stack_map[holding->stack] == UINT32_MAX))
            continue;
        struct stack part = held_part(whole, holding);
        uint32_t holder = holder_import(cycles, snapshot, holding->holder, holders);
        part.allocator = snapshot_intern(cycles, part.allocator);
        part.frames = ARENA_NEW(&cycles->arena, uint32_t, part.depth);
        snapshot_import_path(cycles, snapshot, whole, frames, part.frames);
        add_held(lost, part, holder);
    }
    free(holders);
    free(frames);
    cycles->has_figures = LIVE_FIGURES;
    snapshot_sum(cycles);
    if (cycles->stacks.count)
        return lost;
    sheet_free(lost);
    return NULL;
}

/* Where a root is declared, or else its module; NULL if that is unknown or adds nothing. */
static const char *root_place(struct arena *home, const struct holder *root) {
    if (root->language && !root->line) /* its name starts with its module */
        return NULL;
    if (root->file)
        return arena_printf(home, "%s:%u", text_basename(root->file), root->line);
    if (root->module && root->kind != ROOT_STACK && !text_starts(root->name, root->module) &&
        !text_starts(root->name, UNNAMED_ARRAY))
        return root->module;
    return NULL;
}

static const char *root_label(struct arena *home, const struct holder *root, const char *field) {
    const char *prefix = root->kind == ROOT_CYCLE ? "lost cycle " : "";
    const char *place = root_place(home, root);
    if (root->kind == ROOT_TLS && place)
        place = arena_printf(home, "thread-local, %s", place);
    else if (root->kind == ROOT_TLS)
        place = "thread-local";
    if (!place)
        return arena_printf(home, "%s%s%s", prefix, root->name, field);
    return arena_printf(home, "%s%s%s (%s)", prefix, root->name, field, place);
}

const char *holder_rows_label(struct arena *home, const struct snapshot *snapshot,
                              const struct holder *holder) {
    if (holder_is_root(holder))
        return root_label(home, holder, "");
    if (holder->kind != LEAF_TYPE)
        return holder->name;
    if (!holder->parent)
        return *holder->name ? holder->name : "(type not known)";
    const struct holder *parent = holder_at(snapshot, holder->parent);
    if (!*holder->name || holder->name == parent->name)
        return NULL;
    /* A step has an object's type without its module, and stands for the object's parts too. */
    if (parent->language && parent->kind == STEP_BLOCK &&
        (text_ends(holder->name, parent->name) || strchr(holder->name, ' ')))
        return NULL;
    return holder->name;
}

/* As in "cache (dict)". */
static bool is_type_of_variable(const struct holder *variable, const struct holder *step) {
    return step->language && step->kind == STEP_BLOCK &&
           (variable->kind == ROOT_GLOBAL || variable->kind == STEP_FIELD);
}

size_t holder_rows_labels(struct arena *home, const struct snapshot *snapshot, uint32_t holder,
                          const char *labels[HOLDER_DEPTH_LIMIT]) {
    const struct holder *chain[HOLDER_DEPTH_LIMIT];
    size_t depth = holder_chain(snapshot, holder, chain);
    size_t count = 0;
    bool is_joined = depth > 1 && chain[0]->kind <= ROOT_TLS && chain[1]->kind == STEP_FIELD &&
                     strchr(".+[", *chain[1]->name);
    if (is_joined)
        labels[count++] = root_label(home, chain[0], chain[1]->name);
    else if (depth > 1 && holder_is_local(chain[0], chain[1]))
        labels[count++] = arena_printf(home, "%s (local in %s)", chain[1]->name, chain[0]->name);
    else if (depth > 1 && chain[0]->kind == ROOT_CYCLE && chain[1]->kind == STEP_BLOCK)
        labels[count++] = root_label(home, chain[0], ""); /* it ends with that step */
    size_t steps_joined = count ? 2 : 0;
    for (size_t level = steps_joined; level < depth; level++) {
        const char *label = holder_rows_label(home, snapshot, chain[level]);
        if (label && count && is_type_of_variable(chain[level - 1], chain[level]) &&
            !text_ends(labels[count - 1], ")"))
            labels[count - 1] = arena_printf(home, "%s (%s)", labels[count - 1], label);
        else if (label)
            labels[count++] = label;
    }
    return count;
}

const char *holder_rows_others(struct arena *home, const struct snapshot *snapshot,
                               uint32_t holder) {
    struct buffer lines = {0};
    for (; holder; holder = holder_at(snapshot, holder)->parent)
        holder_join_others(&lines, holder_at(snapshot, holder)->others);
    const char *others = NULL;
    if (lines.count)
        others = arena_strdup(home, buffer_text(&lines));
    VEC_FREE(lines);
    return others;
}

const char *holder_rows_structure(struct arena *home, const struct snapshot *snapshot,
                                  uint32_t holder) {
    const char *labels[HOLDER_DEPTH_LIMIT];
    size_t count = holder_rows_labels(home, snapshot, holder, labels);
    const char *last = count > 1 ? labels[count - 1] : "blocks";
    if (*last == '(' && text_ends(last, " B)"))
        return arena_printf(home, "linked blocks of %.*s", (int)strlen(last) - 2, last + 1);
    if (strchr(".+", *last) || text_same(last, SKIPPED_STEPS))
        return "blocks";
    return last;
}

void holder_rows_add_doubt(struct buffer *text, size_t room, struct arena *home,
                           const struct snapshot *snapshot, const struct row *row) {
    const struct holder *doubted = holder_at(snapshot, row->doubted);
    text_add_safe(text, holder_rows_structure(home, snapshot, row->holder));
    buffer_add_text(text, "; owner unsure: ");
    text_add_safe(text, holder_at(snapshot, holder_ancestor(snapshot, row->holder, 1))->name);
    for (size_t i = 0; i < doubted->doubt->rival_count; i++) {
        const char *name = doubted->doubt->rivals[i].name;
        if (i && text_width(buffer_text(text)) + strlen(", or , …") + text_width(name) > room) {
            buffer_add_text(text, ", …");
            return;
        }
        buffer_add_text(text, ", or ");
        text_add_safe(text, name);
    }
}

const char *holder_rows_maker_lead(const struct row *row, const struct stack *stack) {
    if (!row->has_other_paths)
        return "made in";
    return row->lender_bytes * 2 > llabs(stack->figures[LIVE_BYTES]) ? "mostly made in"
                                                                     : "partly made in";
}
