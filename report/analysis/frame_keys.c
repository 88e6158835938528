#include "report/analysis/frame_keys.h"

#include "base/text.h"
#include "snapshot/function_names.h"

#include <inttypes.h>
#include <string.h>

/* A set of texts, with the sides that have each. */
struct text_set {
    struct names names;
    VEC(uint8_t) sides;
};
enum { BOTH_SIDES = 3 };

struct matcher {
    struct arena *home;
    const struct snapshot *const *sides;
    uint32_t programs[2]; /* the executable's module */
    struct buffer text;
    struct text_set seen;
};

/* Takes the text composed so far. With a side, notes that it has it; returns the sides that do. */
static unsigned mark(struct matcher *matcher, int side) {
    struct text_set *seen = &matcher->seen;
    uint32_t id = names_id(&seen->names, matcher->home, buffer_text(&matcher->text));
    matcher->text.count = 0;
    if (id == seen->sides.count)
        VEC_PUSH(seen->sides, 0);
    return seen->sides.items[id] |= side < 0 ? 0 : 1U << side;
}

static uint32_t program_of(const struct snapshot *snapshot) {
    VEC_EACH (frame, snapshot->frames)
        if (frame->module && (frame->flags & FRAME_MAIN || text_same(frame->function, "_start")))
            return frame->module;
    for (uint32_t module = 0; module < snapshot->modules.count; module++)
        if (!strstr(text_basename(snapshot->modules.items[module].path), ".so") &&
            *snapshot->modules.items[module].path == '/')
            return module + 1;
    return 0;
}

/* The same for a module whatever its folder, its version, or the executable's name. */
static void add_module_name(struct matcher *matcher, int side, uint32_t module) {
    const char *name = !module ? ""
                       : module == matcher->programs[side]
                           ? "(program)"
                           : text_basename(matcher->sides[side]->modules.items[module - 1].path);
    const char *version = strstr(name, ".so.");
    buffer_add(&matcher->text, name, version ? (size_t)(version - name) : strlen(name));
}

static void add_build(struct matcher *matcher, const struct module *module) {
    buffer_printf(&matcher->text, "build %s", module->build_id ? module->build_id : module->path);
}

static bool is_one_build(struct matcher *matcher) {
    bool has_own[2] = {false, false};
    for (int pass = 0; pass < 4; pass++) {
        VEC_EACH (module, matcher->sides[pass % 2]->modules) {
            add_build(matcher, module);
            bool is_shared =
                module->build_id ? mark(matcher, pass % 2) == BOTH_SIDES : mark(matcher, -1);
            has_own[pass % 2] |= pass >= 2 && !is_shared;
        }
    }
    return !has_own[0] || !has_own[1];
}

/* For each module: whether most of the addresses that one side has in it are on the other too,
 * under the same names. Valgrind lays a program out the same way in every run. */
static bool *find_comparable_modules(struct matcher *matcher, int side) {
    const struct snapshot *snapshot = matcher->sides[side];
    struct count {
        size_t all, shared;
    } *counts = ARENA_NEW(matcher->home, struct count, snapshot->modules.count + 1);
    for (int pass = 0; pass < 2; pass++) {
        int looking_at = pass ? side : !side;
        VEC_EACH (frame, matcher->sides[looking_at]->frames) {
            if (frame->flags & (FRAME_MARKS | FRAME_HAS_OFFSET))
                continue;
            buffer_printf(&matcher->text, "at %" PRIx64 " %s %u", frame->address,
                          frame->function ? frame->function : "", frame->line);
            bool is_shared = mark(matcher, looking_at) == BOTH_SIDES;
            if (pass) {
                counts[frame->module].all++;
                counts[frame->module].shared += is_shared;
            }
        }
    }
    bool *comparable = ARENA_NEW(matcher->home, bool, snapshot->modules.count + 1);
    for (size_t module = 0; module <= snapshot->modules.count; module++)
        comparable[module] = 2 * counts[module].shared >= counts[module].all && counts[module].all;
    return comparable;
}

static void mark_comparable_modules(struct matcher *matcher) {
    for (int side = 0; side < 2; side++) {
        const bool *comparable = find_comparable_modules(matcher, side);
        for (uint32_t module = 0; module <= matcher->sides[side]->modules.count; module++) {
            add_module_name(matcher, side, module);
            buffer_add_text(&matcher->text, " is comparable");
            mark(matcher, comparable[module] ? side : -1);
        }
    }
}

/* Two lone snapshots are of one run if no line has moved, and no address has changed its name. */
static bool look_like_one_run(struct matcher *matcher) {
    size_t shared = 0;
    for (int side = 0; side < 2; side++) {
        VEC_EACH (frame, matcher->sides[side]->frames) {
            if (!frame->function || frame->flags & (FRAME_MARKS | FRAME_INLINED) ||
                frame->address <= 1) /* an interpreted line has none */
                continue;
            buffer_printf(&matcher->text, "address %" PRIx64, frame->address);
            bool has_address = mark(matcher, side ? -1 : 0);
            buffer_printf(&matcher->text, "both %" PRIx64 " %s %u", frame->address, frame->function,
                          frame->line);
            bool has_both = mark(matcher, side ? -1 : 0);
            buffer_printf(&matcher->text, "line %s %u", frame->function, frame->line);
            bool has_line = mark(matcher, side ? -1 : 0) && frame->line;
            if (side && !has_both && (has_address || has_line))
                return false;
            shared += side && has_both && frame->line;
        }
    }
    return shared && text_same(matcher->sides[0]->texts[TEXT_COMMAND],
                               matcher->sides[1]->texts[TEXT_COMMAND]);
}

static enum matching choose_matching(struct matcher *matcher) {
    const struct snapshot *a = matcher->sides[0], *b = matcher->sides[1];
    bool are_ours =
        snapshot_knows(a, FACT_STARTED_UNIX_MS) && snapshot_knows(b, FACT_STARTED_UNIX_MS);
    bool same_id = a->facts[FACT_RUN_ID] == b->facts[FACT_RUN_ID];
    if (are_ours)
        return is_one_build(matcher) || same_id ? MATCH_BY_OFFSET : MATCH_BY_NAME;
    return same_id && (a->facts[FACT_RUN_ID] != RUN_ID_UNKNOWN || look_like_one_run(matcher))
               ? MATCH_BY_ADDRESS
               : MATCH_BY_NAME;
}

static void add_function(struct matcher *matcher, const char *function, bool without_parameters) {
    buffer_add_text(&matcher->text, "f ");
    name_add_stable(&matcher->text, function);
    for (char *at = buffer_text(&matcher->text); (at = strchr(at, '#'));)
        *at = '%'; /* as our massif files spell it */
    if (without_parameters)
        matcher->text.count = name_length_before_parameters(matcher->text.items);
}

/* A static function has parameters in its name only in builds that do not inline it. */
static void mark_names(struct matcher *matcher) {
    for (int side = 0; side < 2; side++) {
        VEC_EACH (frame, matcher->sides[side]->frames) {
            if (frame->function) {
                add_function(matcher, frame->function, false);
                mark(matcher, side);
            }
        }
    }
}

static void add_name_key(struct matcher *matcher, int side, const struct frame *frame) {
    const struct module *module = frame_module(matcher->sides[side], frame);
    if (frame->function) {
        add_function(matcher, frame->function, true);
        bool is_ever_bare = mark(matcher, -1);
        add_function(matcher, frame->function, is_ever_bare);
        return;
    }
    if (frame->file) {
        buffer_printf(&matcher->text, "in %s", text_basename(frame->file));
        return;
    }
    bool has_offset = frame->flags & FRAME_HAS_OFFSET;
    if (has_offset) {
        add_build(matcher, module);
    } else {
        add_module_name(matcher, side, frame->module);
        buffer_add_text(&matcher->text, " is comparable");
    }
    unsigned sides = mark(matcher, -1);
    add_module_name(matcher, side, frame->module);
    if (has_offset ? sides == BOTH_SIDES : sides)
        buffer_printf(&matcher->text, " %" PRIx64, has_offset ? frame->offset : frame->address);
}

/* A script may have been edited between two runs of one interpreter, and a JIT's addresses differ
 * in each. Within a run, a JIT's frame may have got its name only after the first snapshot. */
static void add_language_key(struct matcher *matcher, enum matching matching,
                             const struct frame *frame) {
    const struct snapshot *const *sides = matcher->sides;
    bool is_one_run = matching != MATCH_BY_NAME && sides[0]->facts[FACT_STARTED_UNIX_MS] ==
                                                       sides[1]->facts[FACT_STARTED_UNIX_MS];
    const char *file = frame->file ? frame->file : "";
    if (!is_one_run)
        buffer_printf(&matcher->text, "%s in %s", frame->function, text_basename(file));
    else if (frame->address)
        buffer_printf(&matcher->text, " %" PRIx64, frame->address);
    else
        buffer_printf(&matcher->text, "%s in %s:%u", frame->function, file, frame->line);
}

static uint32_t key_of(struct matcher *matcher, struct names *keys, enum matching matching,
                       int side, const struct frame *frame) {
    const struct module *module = frame_module(matcher->sides[side], frame);
    if (frame->flags & FRAME_HIDDEN)
        return KEY_HIDDEN;
    if (frame->flags & FRAME_MARKS) {
        buffer_add_text(&matcher->text, frame->function);
    } else if (frame->language && frame->function) {
        add_language_key(matcher, matching, frame);
    } else if (matching == MATCH_BY_NAME) {
        add_name_key(matcher, side, frame);
    } else if (matching == MATCH_BY_ADDRESS) {
        buffer_printf(&matcher->text, "%" PRIx64 " %s %u", frame->address,
                      frame->function ? frame->function : "", frame->address > 1 ? 0 : frame->line);
    } else if (frame->flags & FRAME_INLINED) { /* only one side may have been given names */
        return KEY_NONE;
    } else {
        if (module)
            add_build(matcher, module);
        buffer_printf(&matcher->text, " %" PRIx64, module ? frame->offset : frame->address);
    }
    uint32_t key = names_id(keys, matcher->home, buffer_text(&matcher->text)) + KEY_HIDDEN + 1;
    matcher->text.count = 0;
    return key;
}

struct frame_keys frame_keys_for(struct arena *home, const struct snapshot *const sides[2]) {
    struct matcher matcher = {
        .home = home, .sides = sides, .programs = {program_of(sides[0]), program_of(sides[1])}};
    struct frame_keys result = {.matching = choose_matching(&matcher)};
    if (result.matching == MATCH_BY_NAME) {
        mark_comparable_modules(&matcher);
        mark_names(&matcher);
    }
    struct names keys = {0};
    for (int side = 0; side < 2; side++) {
        result.keys[side] = ARENA_NEW(home, uint32_t, sides[side]->frames.count);
        for (size_t i = 0; i < sides[side]->frames.count; i++)
            result.keys[side][i] =
                key_of(&matcher, &keys, result.matching, side, &sides[side]->frames.items[i]);
    }
    names_release(&keys);
    names_release(&matcher.seen.names);
    VEC_FREE(matcher.seen.sides);
    VEC_FREE(matcher.text);
    return result;
}
