#include "snapshot/holders.h"

#include "base/text.h"

const struct holder *holder_at(const struct snapshot *snapshot, uint32_t holder) {
    return &snapshot->holders.items[holder - 1];
}

uint32_t holder_ancestor(const struct snapshot *snapshot, uint32_t holder, uint32_t depth) {
    while (holder_at(snapshot, holder)->depth > depth)
        holder = holder_at(snapshot, holder)->parent;
    return holder;
}

uint32_t holder_doubted(const struct snapshot *snapshot, uint32_t holder) {
    uint32_t found = 0;
    for (; holder; holder = holder_at(snapshot, holder)->parent)
        if (holder_at(snapshot, holder)->doubt)
            found = holder;
    return found;
}

struct holder_root holder_root_of(const struct holder *root) {
    return (struct holder_root){.kind = root->kind,
                                .name = root->name,
                                .module = root->module,
                                .file = root->file,
                                .line = root->line,
                                .language = root->language};
}

bool holder_is_local(const struct holder *root, const struct holder *step) {
    return root->kind == ROOT_STACK && step->kind == STEP_FIELD && !strchr(".+(", *step->name) &&
           strcmp(step->name, SKIPPED_STEPS) != 0;
}

void holder_join_others(struct buffer *lines, const char *more) {
    for (size_t length; more && *more; more += length + (more[length] == '\n')) {
        length = strcspn(more, "\n");
        size_t count = 0;
        bool is_known = false;
        for (const char *at = buffer_text(lines); *at; count++) {
            size_t known = strcspn(at, "\n");
            is_known |= known == length && !memcmp(at, more, length);
            at += known + (at[known] == '\n');
        }
        if (count >= OTHER_HOLDER_LIMIT)
            return;
        if (!is_known) {
            if (count)
                buffer_add_byte(lines, '\n');
            buffer_add(lines, more, length);
        }
    }
}

static const struct doubt *copy_doubt(struct snapshot *snapshot, const struct doubt *doubt) {
    if (!doubt)
        return NULL;
    struct doubt *copy = arena_copy(&snapshot->arena, doubt, sizeof *doubt);
    copy->why = snapshot_intern(snapshot, copy->why);
    for (struct holder_root *root = copy->rivals; root < copy->rivals + copy->rival_count; root++) {
        root->name = snapshot_intern(snapshot, root->name);
        root->module = snapshot_intern(snapshot, root->module);
        root->file = snapshot_intern(snapshot, root->file);
    }
    return copy;
}

static void add_to_known(struct snapshot *snapshot, struct holder *known, const struct holder *more,
                         bool is_of_another_build) {
    if (known->module && !text_same(known->module, more->module) && !is_of_another_build)
        known->module = NULL; /* it stands for variables of several */
    if (!known->doubt)
        known->doubt = copy_doubt(snapshot, more->doubt);
    if (!more->others)
        return;
    struct buffer lines = {0};
    holder_join_others(&lines, known->others);
    holder_join_others(&lines, more->others);
    known->others = snapshot_intern(snapshot, buffer_text(&lines));
    VEC_FREE(lines);
}

static const char *file_name_of(const struct holder *holder) {
    return holder->file ? text_basename(holder->file) : NULL;
}

static uint32_t add(struct snapshot *snapshot, struct holder holder, bool is_of_another_build) {
    holder.name = snapshot_intern(snapshot, holder.name);
    const char *file = file_name_of(&holder);
    uint64_t hash = hash_mix(hash_mix((uintptr_t)holder.name, holder.parent), hash_text(file));
    INDEX_EACH (id, &snapshot->holder_index, hash) {
        struct holder *known = &snapshot->holders.items[id];
        if (known->name == holder.name && known->parent == holder.parent &&
            known->kind == holder.kind && text_same(file_name_of(known), file)) {
            add_to_known(snapshot, known, &holder, is_of_another_build);
            return id + 1;
        }
    }
    holder.module = snapshot_intern(snapshot, holder.module);
    holder.file = snapshot_intern(snapshot, holder.file);
    holder.others = snapshot_intern(snapshot, holder.others);
    holder.doubt = copy_doubt(snapshot, holder.doubt);
    holder.depth = 1;
    if (holder.parent)
        holder.depth += holder_at(snapshot, holder.parent)->depth;
    index_add(&snapshot->holder_index, hash, (uint32_t)snapshot->holders.count);
    VEC_PUSH(snapshot->holders, holder);
    return (uint32_t)snapshot->holders.count;
}

uint32_t holder_add(struct snapshot *snapshot, struct holder holder) {
    return add(snapshot, holder, false);
}

static uint32_t import(struct snapshot *snapshot, const struct snapshot *from, uint32_t holder,
                       uint32_t *known, bool is_of_another_build) {
    if (!holder)
        return 0;
    if (!known[holder]) {
        struct holder copy = *holder_at(from, holder);
        copy.parent = import(snapshot, from, copy.parent, known, is_of_another_build);
        known[holder] = add(snapshot, copy, is_of_another_build);
    }
    return known[holder];
}

uint32_t holder_import(struct snapshot *snapshot, const struct snapshot *from, uint32_t holder,
                       uint32_t *known) {
    return import(snapshot, from, holder, known, false);
}

uint32_t holder_import_from_any_build(struct snapshot *snapshot, const struct snapshot *from,
                                      uint32_t holder, uint32_t *known) {
    return import(snapshot, from, holder, known, true);
}

size_t holder_chain(const struct snapshot *snapshot, uint32_t holder,
                    const struct holder *chain[HOLDER_DEPTH_LIMIT]) {
    size_t count = holder_at(snapshot, holder)->depth;
    for (size_t level = count; level--; holder = chain[level]->parent)
        chain[level] = holder_at(snapshot, holder);
    return count;
}

bool holder_is_untyped_step(const struct holder *holder) {
    if (holder->language)
        return false;
    if (holder->kind == STEP_FIELD)
        return text_starts(holder->name, "+0x");
    return holder->kind == STEP_BLOCK &&
           (text_ends(holder->name, " B)") || text_ends(holder->name, "()"));
}
