#include "formats/massif_write.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define HEAP_ROOT "(heap allocation functions) malloc/new/new[], --alloc-fns, etc."

enum { TIMELINE_NODE_LIMIT = 400, REFRESHED_NODE_LIMIT = 4000 };
/* Of a tree in a process's directory that must be pruned anyway: writing it delays every exit. */
enum { PRUNED_NODE_LIMIT = 2000 };

const char *const xtree_labels[XTREE_FIGURES] = {
    "curB : currently allocated Bytes", "curBk : currently allocated Blocks",
    "totB : total allocated Bytes",     "totBk : total allocated Blocks",
    "totFdB : total Freed Bytes",       "totFdBk : total Freed Blocks",
};

struct writer {
    const struct snapshot *snapshot;
    struct buffer *out;
    struct arena arena;
    struct call_tree *tree;
    const char **labels; /* by frame, made when first needed */
    int64_t total, threshold;
};

/* A tree of up to `whole` nodes is written whole, and a larger one is pruned to `pruned`. */
struct node_limits {
    size_t whole, pruned;
};

/* ms_print drops whatever follows a '#'. */
static void add_text(struct buffer *out, const char *text) {
    size_t start = out->count;
    text_add_safe(out, text);
    for (size_t i = start; i < out->count; i++)
        if (out->items[i] == '#')
            out->items[i] = '%';
}

static const char *label_of(struct writer *writer, uint32_t id) {
    if (writer->labels[id])
        return writer->labels[id];
    const struct frame *frame = &writer->snapshot->frames.items[id];
    const struct module *module = frame_module(writer->snapshot, frame);
    struct buffer label = {0};
    buffer_printf(&label, "0x%" PRIX64 ": ", frame->address ? frame->address - 1 : 0);
    add_text(&label, text_or(frame->function, "???"));
    if (frame->file) {
        buffer_add_text(&label, " (");
        add_text(&label, text_basename(frame->file));
        buffer_printf(&label, ":%u)", frame->line);
    } else if (module) {
        buffer_add_text(&label, " (in ");
        add_text(&label, module->path);
        buffer_add_byte(&label, ')');
    }
    writer->labels[id] = arena_strndup(&writer->arena, label.items, label.count);
    VEC_FREE(label);
    return writer->labels[id];
}

static bool is_shown(const struct writer *writer, const struct call_node *node) {
    return node->value >= writer->threshold &&
           !(writer->snapshot->frames.items[node->frame].flags & FRAME_HIDDEN);
}

/* Stops counting once it is past `limit`. */
static size_t count_nodes(struct writer *writer, size_t limit) {
    VEC(struct call_node *) pending = {0};
    VEC_PUSH(pending, call_tree_root(writer->tree));
    size_t count = 1;
    while (pending.count && count <= limit) {
        struct call_node *node = pending.items[--pending.count];
        call_tree_open(writer->tree, node);
        size_t before = pending.count;
        for (uint32_t i = 0; i < node->child_count && node->children[i].value >= writer->threshold;
             i++)
            VEC_PUSH(pending, &node->children[i]);
        size_t shown = pending.count - before;
        count += shown;
        if (shown < node->child_count)
            count++; /* the leaf that stands for the pruned ones */
    }
    VEC_FREE(pending);
    return count;
}

/* None, if the whole tree is within the limit; else the lowest power of two that is enough. */
static void choose_threshold(struct writer *writer, struct node_limits limits) {
    writer->threshold = 1;
    if (count_nodes(writer, limits.whole) <= limits.whole)
        return;
    int low = 1, high = 62; /* exponents; every figure is below 2^62 */
    while (low < high) {
        int bits = (low + high) / 2;
        writer->threshold = INT64_C(1) << bits;
        if (count_nodes(writer, limits.pruned) <= limits.pruned)
            high = bits;
        else
            low = bits + 1;
    }
    writer->threshold = INT64_C(1) << high;
}

static void start_line(struct buffer *out, uint32_t level, uint32_t children, int64_t bytes) {
    VEC_RESERVE(*out, out->count + level + 1);
    memset(out->items + out->count, ' ', level);
    out->count += level;
    buffer_add_byte(out, 'n');
    buffer_add_decimal(out, children);
    buffer_add(out, ": ", 2);
    buffer_add_decimal(out, (uint64_t)bytes);
    buffer_add_byte(out, ' ');
}

/* A line still to write: a node, or the leaf that stands for pruned ones. */
struct line {
    struct call_node *node;
    int64_t pruned_bytes;
    uint32_t pruned_places, level;
};

static void write_pruned(struct writer *writer, struct line line) {
    double percent = 0;
    if (writer->total && writer->threshold > 1)
        percent = 100.0 * (double)writer->threshold / (double)writer->total;
    int decimals = 2;
    for (double scaled = percent; scaled > 0 && scaled < 0.1 && decimals < 12; decimals++)
        scaled *= 10;
    start_line(writer->out, line.level, 0, line.pruned_bytes);
    buffer_printf(writer->out, "in %u %s below massif's threshold (%.*f%%)\n", line.pruned_places,
                  line.pruned_places == 1 ? "place," : "places, all", decimals, percent);
}

struct line_stack {
    struct line *items;
    size_t count, capacity;
};

static struct line pruned_children(const struct writer *writer, struct line parent) {
    struct line pruned = {.level = parent.level + 1};
    for (uint32_t i = 0; i < parent.node->child_count; i++) {
        if (!is_shown(writer, &parent.node->children[i])) {
            pruned.pruned_bytes += parent.node->children[i].value;
            pruned.pruned_places++;
        }
    }
    return pruned;
}

/* Pushes the lightest first, so that the heaviest comes off first. Gives how many it pushed. */
static uint32_t push_children(const struct writer *writer, struct line parent,
                              struct line_stack *pending) {
    struct line pruned = pruned_children(writer, parent);
    size_t before = pending->count;
    for (uint32_t i = parent.node->child_count; i--;) {
        struct call_node *child = &parent.node->children[i];
        if (!is_shown(writer, child))
            continue;
        if (pruned.pruned_places && pruned.pruned_bytes <= child->value) {
            VEC_PUSH(*pending, pruned);
            pruned.pruned_places = 0;
        }
        VEC_PUSH(*pending, (struct line){.node = child, .level = parent.level + 1});
    }
    if (pruned.pruned_places)
        VEC_PUSH(*pending, pruned);
    return (uint32_t)(pending->count - before);
}

static void write_nodes(struct writer *writer, const char *root_label) {
    struct line_stack pending = {0};
    VEC_PUSH(pending, (struct line){.node = call_tree_root(writer->tree)});
    while (pending.count) {
        struct line line = pending.items[--pending.count];
        if (!line.node) {
            write_pruned(writer, line);
            continue;
        }
        call_tree_open(writer->tree, line.node);
        uint32_t children = push_children(writer, line, &pending);
        if (line.level) {
            start_line(writer->out, line.level, children, line.node->value);
            buffer_add_text(writer->out, label_of(writer, line.node->frame));
        } else {
            start_line(writer->out, 0, children, writer->total);
            buffer_add_text(writer->out, root_label);
        }
        buffer_add_byte(writer->out, '\n');
    }
    VEC_FREE(pending);
}

/* With a NULL `tree`, it builds one from the snapshot's stacks. */
static void write_tree(struct buffer *out, const struct snapshot *snapshot, struct call_tree *tree,
                       enum figure figure, const char *root_label, struct node_limits limits) {
    struct writer writer = {.snapshot = snapshot, .out = out, .total = snapshot->totals[figure]};
    if (!tree)
        tree = call_tree_new(&writer.arena, snapshot, figure, NULL, TREE_ENDS_AT_MAIN);
    writer.tree = tree;
    writer.labels = ARENA_NEW(&writer.arena, const char *, snapshot->frames.count);
    choose_threshold(&writer, limits);
    write_nodes(&writer, root_label);
    arena_release(&writer.arena);
}

static void write_header(struct buffer *out, const struct snapshot *snapshot,
                         const char *description) {
    buffer_printf(out, "desc: %s", description);
    if (snapshot_knows(snapshot, FACT_PID))
        buffer_printf(out, " --pid=%" PRId64, snapshot->facts[FACT_PID]);
    if (snapshot->texts[TEXT_LABEL]) {
        buffer_add_text(out, " --label=");
        add_text(out, snapshot->texts[TEXT_LABEL]);
    }
    VEC_EACH (warning, snapshot->warnings) {
        buffer_add_text(out, MASSIF_WARNING);
        add_text(out, warning->text);
    }
    buffer_add_text(out, "\ncmd: ");
    const char *command = snapshot->texts[TEXT_COMMAND];
    add_text(out, command && *command ? command : "(unknown)");
    buffer_add_text(out, "\ntime_unit: ms\n");
}

static void write_fields(struct buffer *out, size_t number, int64_t time_ms, int64_t bytes,
                         const char *tree) {
    buffer_printf(out,
                  "#-----------\nsnapshot=%zu\n#-----------\ntime=%" PRId64 "\nmem_heap_B=%" PRId64
                  "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
                  number, time_ms, bytes, tree);
}

static const char *tree_kind(bool is_peak, bool has_tree) {
    if (is_peak)
        return "peak";
    return has_tree ? "detailed" : "empty";
}

static void write_start(struct buffer *out, const struct snapshot *snapshot) {
    write_header(out, snapshot, MASSIF_OURS);
    write_fields(out, 0, snapshot->facts[FACT_TIME_MS], snapshot->totals[LIVE_BYTES],
                 tree_kind(snapshot->kind == SNAPSHOT_PEAK, true));
}

void massif_write(const struct snapshot *snapshot, struct buffer *out) {
    write_start(out, snapshot);
    write_tree(out, snapshot, NULL, LIVE_BYTES, HEAP_ROOT,
               (struct node_limits){MASSIF_NODE_LIMIT, MASSIF_NODE_LIMIT / 2});
}

struct massif_tree massif_tree_for_directory(const struct snapshot *snapshot,
                                             struct call_tree *tree) {
    bool is_refreshed = snapshot->kind == SNAPSHOT_PEAK || snapshot->kind == SNAPSHOT_CHECKPOINT;
    struct massif_tree result = {snapshot->totals[LIVE_BYTES]};
    struct node_limits limits = {is_refreshed ? REFRESHED_NODE_LIMIT : MASSIF_NODE_LIMIT,
                                 PRUNED_NODE_LIMIT};
    write_tree(&result.text, snapshot, tree, LIVE_BYTES, HEAP_ROOT, limits);
    return result;
}

void massif_write_with(const struct snapshot *snapshot, const struct massif_tree *tree,
                       struct buffer *out) {
    write_start(out, snapshot);
    buffer_add(out, tree->text.items, tree->text.count);
}

void massif_write_xtree(const struct snapshot *snapshot, struct buffer *out) {
    write_header(out, snapshot, "xtree.produce_report");
    size_t number = 0;
    for (enum figure figure = 0; figure < (int)XTREE_FIGURES; figure++) {
        if (!snapshot_has(snapshot, figure))
            continue;
        write_fields(out, number++, snapshot->facts[FACT_TIME_MS], snapshot->totals[figure],
                     "detailed");
        write_tree(out, snapshot, NULL, figure, xtree_labels[figure],
                   (struct node_limits){SIZE_MAX, SIZE_MAX});
    }
}

static void write_shares(struct buffer *out, const struct snapshot *snapshot,
                         const struct point *point) {
    struct snapshot *moment = snapshot_new();
    VEC(uint32_t) frames = {0};
    int64_t rest = point->live_bytes;
    for (const struct share *share = point->shares; share < point->shares + point->share_count;
         share++) {
        const struct stack *stack = &snapshot->stacks.items[share->stack];
        frames.count = 0;
        for (uint32_t level = 0; level < stack->depth; level++)
            VEC_PUSH(frames,
                     snapshot_import_frame(moment, snapshot, *stack_frame(snapshot, stack, level)));
        snapshot_add_stack(moment, frames.items, frames.count)->figures[LIVE_BYTES] = share->bytes;
        rest -= share->bytes;
    }
    uint32_t hidden = snapshot_add_mark(moment, FRAME_HIDDEN);
    snapshot_add_stack(moment, &hidden, 1)->figures[LIVE_BYTES] = rest;
    snapshot_sum(moment);
    write_tree(out, moment, NULL, LIVE_BYTES, HEAP_ROOT,
               (struct node_limits){TIMELINE_NODE_LIMIT, TIMELINE_NODE_LIMIT});
    VEC_FREE(frames);
    snapshot_free(moment);
}

void massif_write_timeline(const struct snapshot *snapshot, const struct massif_tree *peak,
                           bool is_brief, struct buffer *out) {
    enum { POINTS_PER_TREE = 8 };
    write_header(out, snapshot, MASSIF_OURS);
    size_t since_tree = 0;
    for (size_t number = 0; number < snapshot->timeline.count; number++) {
        const struct point *point = &snapshot->timeline.items[number];
        bool from_peak = point->is_peak && peak->text.count && peak->bytes == point->live_bytes;
        since_tree++;
        bool due =
            (since_tree >= POINTS_PER_TREE && !is_brief) || number + 1 == snapshot->timeline.count;
        bool has_tree = point->is_peak || (point->share_count && due);
        write_fields(out, number, point->time_ms, point->live_bytes,
                     tree_kind(point->is_peak, has_tree));
        if (from_peak)
            buffer_add(out, peak->text.items, peak->text.count);
        else if (has_tree)
            write_shares(out, snapshot, point);
        if (has_tree)
            since_tree = 0;
    }
}
