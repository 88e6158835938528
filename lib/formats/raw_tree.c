#include "formats/raw_tree.h"

#include "base/text.h"
#include "snapshot/demangle.h"
#include "snapshot/stack_index.h"

#include <string.h>

enum { SHARE_LABELS_FROM_BYTES = 4 << 20 }; /* below this, copying is cheaper than hashing */

static void stop_sharing(struct raw_tree *tree) {
    VEC_FREE(tree->shared_labels);
    index_release(&tree->shared_by_text);
}

void raw_tree_clear(struct raw_tree *tree) {
    stop_sharing(tree);
    *tree = (struct raw_tree){.nodes = tree->nodes, .labels = tree->labels, .open = tree->open};
    tree->nodes.count = tree->labels.count = tree->open.count = 0;
}

void raw_tree_release(struct raw_tree *tree) {
    stop_sharing(tree);
    VEC_FREE(tree->nodes);
    VEC_FREE(tree->labels);
    VEC_FREE(tree->open);
}

bool raw_parse_size(const char **text, bool grouped, int64_t *size, struct error *err) {
    const char *at = *text;
    if (*at < '0' || *at > '9')
        return error_set(err, "expected a number, not \"%.40s\"", at);
    for (*size = 0; (*at >= '0' && *at <= '9') || (grouped && *at == ','); at++) {
        if (*at == ',')
            continue;
        if (*size >= FIGURE_LIMIT / 10)
            return error_set(err, "%.30s is larger than the limit of 2^61", *text);
        *size = *size * 10 + (*at - '0');
    }
    *text = at;
    return true;
}

static size_t store_label(struct raw_tree *tree, const char *label, size_t length) {
    size_t start = tree->labels.count;
    if (start >= SHARE_LABELS_FROM_BYTES) {
        uint64_t hash = hash_bytes(label, length);
        INDEX_EACH (id, &tree->shared_by_text, hash)
            if (!strcmp(tree->labels.items + tree->shared_labels.items[id], label))
                return tree->shared_labels.items[id];
        index_add(&tree->shared_by_text, hash, (uint32_t)tree->shared_labels.count);
        VEC_PUSH(tree->shared_labels, start);
    }
    buffer_add(&tree->labels, label, length + 1);
    return start;
}

bool raw_tree_add(struct raw_tree *tree, size_t level, int64_t bytes, const char *label,
                  size_t length, struct error *err) {
    if (level > RAW_DEPTH_LIMIT)
        return error_set(err, "the tree is deeper than the limit of %d levels", RAW_DEPTH_LIMIT);
    /* A first child makes its parent's path longer by one. Any other starts a path of its own. */
    bool is_first_child = level == tree->open.count;
    tree->frame_total += is_first_child ? 1 : level + 1;
    if (level) {
        struct raw_node *parent = &tree->nodes.items[tree->open.items[level - 1]];
        if (bytes > parent->self_bytes)
            return error_set(err, "this node has %s bytes, more than the %s left in its parent",
                             text_count(bytes, false).text,
                             text_count(parent->self_bytes, false).text);
        if (is_first_child && bytes < parent->bytes) /* the parent may be a path's end as well */
            tree->frame_total += level;
        parent->self_bytes -= bytes;
    }
    if (tree->frame_total > RAW_FRAME_LIMIT)
        return error_set(err, "the tree's paths add up to more than the limit of %d frames",
                         RAW_FRAME_LIMIT);
    tree->open.count = level;
    VEC_PUSH(tree->open, tree->nodes.count);
    VEC_PUSH(tree->nodes, (struct raw_node){.bytes = bytes,
                                            .self_bytes = bytes,
                                            .label = store_label(tree, label, length),
                                            .level = (uint32_t)level});
    return true;
}

/* The '(' that matches the ')' at the end of `label`, if a blank comes before it. */
static char *last_group(char *label) {
    char *at = label + strlen(label);
    if (at == label || at[-1] != ')')
        return NULL;
    for (int depth = 0; at > label;) {
        at--;
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return at > label && at[-1] == ' ' ? at : NULL;
    }
    return NULL;
}

/* Splits "(file:line)", "(in /object)" or heaptrack's "(/object)" off the end of `name`. */
static void take_location(struct snapshot *snapshot, char *name, struct frame *frame) {
    char *group = last_group(name);
    if (!group)
        return;
    char *text = group + 1;
    char *end = text + strlen(text) - 1;
    char *colon = strrchr(text, ':');
    bool has_line = colon && colon + 1 < end && colon + 1 + strspn(colon + 1, "0123456789") == end;
    bool has_in = text_starts(text, "in ");
    if (!has_line && !has_in && *text != '/' && !text_starts(text, "???"))
        return;
    group[-1] = *end = 0;
    if (has_line && !text_starts(text, "in /")) {
        *colon = 0;
        frame->file = text;
        frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
        return;
    }
    if (has_in)
        text += strlen("in ");
    if (strcmp(text, "???") != 0)
        frame->module = snapshot_add_module(snapshot, (struct module){.path = text});
}

static struct frame parse_label(struct snapshot *snapshot, char *label) {
    struct frame frame = {0};
    char *end;
    if (text_starts(label, "0x")) {
        uint64_t address = strtoull(label, &end, 16);
        if (*end == ':') {
            frame.address = address + 1;
            label = end + 1 + strspn(end + 1, " ");
        }
    }
    take_location(snapshot, label, &frame);
    if (*label && strcmp(label, "???") != 0)
        frame.function = label;
    return frame;
}

static uint32_t frame_for(struct snapshot *snapshot, const char *label, bool is_inlined,
                          struct buffer *scratch) {
    if (text_starts(label, "in ") && strstr(label, " threshold"))
        return snapshot_add_mark(snapshot, FRAME_HIDDEN);
    scratch->count = 0;
    buffer_add_text(scratch, label);
    struct frame frame = parse_label(snapshot, buffer_text(scratch));
    static const enum frame_flag marks[] = {FRAME_CUT, FRAME_BROKEN, FRAME_FOLDED};
    bool may_be_mark = !frame.file && frame.address == 1; /* our own files have them at 0x0 */
    for (size_t i = 0; may_be_mark && i < COUNT_OF(marks); i++) {
        uint32_t id = snapshot_add_mark(snapshot, marks[i]);
        if (text_same(frame.function, snapshot->frames.items[id].function))
            return id;
    }
    frame.flags = is_inlined ? FRAME_INLINED : 0;
    char *demangled = NULL;
    if (frame.function &&
        (text_starts(frame.function, "_Z") || text_starts(frame.function, "_R"))) {
        frame.symbols = frame.function;
        demangled = demangle(frame.symbols);
        frame.function = demangled;
    }
    uint32_t id = snapshot_add_frame(snapshot, frame);
    free(demangled);
    return id;
}

/* An inlined call has one child, at the same address. So has recursion, but with the same label. */
static bool is_inlined(const struct raw_tree *tree, size_t node) {
    const struct raw_node *nodes = tree->nodes.items;
    if (node + 1 == tree->nodes.count || nodes[node + 1].level != nodes[node].level + 1)
        return false;
    const char *label = raw_tree_label(tree, node), *next = raw_tree_label(tree, node + 1);
    size_t same = 0;
    while (label[same] == next[same] && label[same] && label[same] != ':')
        same++;
    return label[same] == ':' && next[same] == ':' && text_starts(label, "0x") &&
           !text_starts(label, "0x0:") && strcmp(label, next) != 0;
}

/* The paths of one tree are distinct, so those of a snapshot's first tree need no lookup. */
static struct stack *stack_for(struct snapshot *snapshot, struct stack_index *earlier,
                               const uint32_t *frames, size_t depth) {
    if (!earlier)
        return snapshot_add_stack(snapshot, frames, depth);
    uint32_t id = stack_index_find_or_add(earlier, snapshot, frames, depth, NULL);
    return &snapshot->stacks.items[id];
}

struct parsed_label {
    const char *label;
    uint32_t frame;
    bool is_inlined;
};

/* The frames of the labels that were met so far, so that each is parsed once. */
struct label_cache {
    VEC(struct parsed_label) parsed;
    struct index by_label;
    struct buffer scratch;
};

static uint64_t hash_label(const struct raw_tree *tree, size_t node) {
    size_t start = tree->nodes.items[node].label;
    if (start >= SHARE_LABELS_FROM_BYTES) /* equal labels from there on have one place */
        return hash_mix(0, start);
    return hash_text(raw_tree_label(tree, node));
}

static uint32_t frame_of_node(struct label_cache *cache, struct snapshot *snapshot,
                              const struct raw_tree *tree, size_t node) {
    struct parsed_label wanted = {.label = raw_tree_label(tree, node),
                                  .is_inlined = is_inlined(tree, node)};
    uint64_t hash = hash_label(tree, node);
    INDEX_EACH (id, &cache->by_label, hash) {
        const struct parsed_label *known = &cache->parsed.items[id];
        if (known->is_inlined == wanted.is_inlined &&
            (known->label == wanted.label || !strcmp(known->label, wanted.label)))
            return known->frame;
    }
    wanted.frame = frame_for(snapshot, wanted.label, wanted.is_inlined, &cache->scratch);
    index_add(&cache->by_label, hash, (uint32_t)cache->parsed.count);
    VEC_PUSH(cache->parsed, wanted);
    return wanted.frame;
}

void raw_tree_add_to(const struct raw_tree *tree, struct snapshot *snapshot, enum figure figure) {
    struct stack_index stacks = {0};
    struct stack_index *earlier = snapshot->stacks.count ? &stacks : NULL;
    struct label_cache cache = {0};
    VEC_RESERVE(cache.parsed, 1);
    uint32_t *path = must_calloc(RAW_DEPTH_LIMIT + 1, sizeof *path);
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct raw_node *node = &tree->nodes.items[i];
        if (node->level && node->bytes)
            path[node->level - 1] = frame_of_node(&cache, snapshot, tree, i);
        if (node->self_bytes)
            stack_for(snapshot, earlier, path, node->level)->figures[figure] += node->self_bytes;
    }
    snapshot->has_figures |= 1U << figure;
    snapshot->totals[figure] = tree->nodes.count ? tree->nodes.items[0].bytes : 0;
    stack_index_release(&stacks);
    index_release(&cache.by_label);
    VEC_FREE(cache.parsed);
    VEC_FREE(cache.scratch);
    free(path);
}
