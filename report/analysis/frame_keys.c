/* A frame's key is the number of a text that is composed for it, such as "build 3fa9 1c40" or
 * "f parse". What goes into that text depends on what the two sides have in common. To find that
 * out, statements about a side are composed as texts too, and marked in a set with the sides of
 * which they are true. */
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
/* The addresses up to this one stand for none, as that of an interpreted line does. */
enum { LAST_FALSE_ADDRESS = 1 };

struct matcher {
    struct arena *home;
    const struct snapshot *const *sides;
    uint32_t programs[2]; /* the executable's module */
    struct buffer text;
    struct text_set seen;
};

/* Takes the text composed so far, and gives its entry in `seen.sides`. */
static uint8_t *take_text(struct matcher *matcher) {
    struct text_set *seen = &matcher->seen;
    uint32_t id = names_id(&seen->names, matcher->home, buffer_text(&matcher->text));
    matcher->text.count = 0;
    if (id == seen->sides.count)
        VEC_PUSH(seen->sides, 0);
    return &seen->sides.items[id];
}

/* Takes the text composed so far, and returns a bit for each side that has it. */
static unsigned look_up(struct matcher *matcher) {
    return *take_text(matcher);
}

/* Takes the text composed so far, and notes that `side` has it. Returns whether both now do. */
static bool mark(struct matcher *matcher, int side) {
    uint8_t *sides = take_text(matcher);
    *sides |= 1U << side;
    return *sides == BOTH_SIDES;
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

/* The name does not depend on the module's folder or version, or on the executable's name. */
static void add_module_name(struct matcher *matcher, int side, uint32_t module) {
    const char *name;
    if (!module)
        name = "";
    else if (module == matcher->programs[side])
        name = "(program)";
    else
        name = text_basename(matcher->sides[side]->modules.items[module - 1].path);
    const char *version = strstr(name, ".so.");
    if (version)
        buffer_add(&matcher->text, name, (size_t)(version - name));
    else
        buffer_add_text(&matcher->text, name);
}

static void add_build(struct matcher *matcher, const struct module *module) {
    buffer_printf(&matcher->text, "build %s", text_or(module->build_id, module->path));
}

static void mark_builds(struct matcher *matcher, int side) {
    VEC_EACH (module, matcher->sides[side]->modules) {
        if (module->build_id) {
            add_build(matcher, module);
            mark(matcher, side);
        }
    }
}

/* Whether the side has a module that is not known to be on the other too. */
static bool has_own_build(struct matcher *matcher, int side) {
    VEC_EACH (module, matcher->sides[side]->modules) {
        add_build(matcher, module);
        unsigned sides = look_up(matcher);
        if (!sides || (module->build_id && sides != BOTH_SIDES))
            return true;
    }
    return false;
}

/* One side may have loaded more libraries than the other. */
static bool is_one_build(struct matcher *matcher) {
    mark_builds(matcher, 0);
    mark_builds(matcher, 1);
    return !has_own_build(matcher, 0) || !has_own_build(matcher, 1);
}

static bool lacks_offset(const struct frame *frame) {
    return !(frame->flags & (FRAME_MARKS | FRAME_HAS_OFFSET));
}

/* Returns whether both sides now have that address, under the same name. */
static bool mark_address(struct matcher *matcher, int side, const struct frame *frame) {
    buffer_printf(&matcher->text, "at %" PRIx64 " %s %u", frame->address,
                  text_or(frame->function, ""), frame->line);
    return mark(matcher, side);
}

/* For each module: whether most of the addresses that one side has in it are on the other too,
 * under the same names. Valgrind lays a program out the same way in every run. */
static bool *find_comparable_modules(struct matcher *matcher, int side) {
    const struct snapshot *snapshot = matcher->sides[side];
    struct count {
        size_t all, shared;
    } *counts = ARENA_NEW(matcher->home, struct count, snapshot->modules.count + 1);
    VEC_EACH (frame, matcher->sides[!side]->frames)
        if (lacks_offset(frame))
            mark_address(matcher, !side, frame);
    VEC_EACH (frame, snapshot->frames) {
        if (!lacks_offset(frame))
            continue;
        counts[frame->module].all++;
        if (mark_address(matcher, side, frame))
            counts[frame->module].shared++;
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
            if (!comparable[module])
                continue;
            add_module_name(matcher, side, module);
            buffer_add_text(&matcher->text, " is comparable");
            mark(matcher, side);
        }
    }
}

/* Takes the text composed so far. Side 0 comes first, and marks it; side 1 asks whether it did. */
static bool is_on_first_side(struct matcher *matcher, int side) {
    if (side == 1)
        return look_up(matcher) != 0;
    mark(matcher, side);
    return true;
}

/* Two lone snapshots are of one run if no line has moved, and no address has changed its name. */
static bool look_like_one_run(struct matcher *matcher) {
    size_t shared = 0;
    for (int side = 0; side < 2; side++) {
        VEC_EACH (frame, matcher->sides[side]->frames) {
            if (!frame->function || frame->flags & (FRAME_MARKS | FRAME_INLINED) ||
                frame->address <= LAST_FALSE_ADDRESS)
                continue;
            buffer_printf(&matcher->text, "address %" PRIx64, frame->address);
            bool has_address = is_on_first_side(matcher, side);
            buffer_printf(&matcher->text, "both %" PRIx64 " %s %u", frame->address, frame->function,
                          frame->line);
            bool has_both = is_on_first_side(matcher, side);
            buffer_printf(&matcher->text, "line %s %u", frame->function, frame->line);
            bool has_line = is_on_first_side(matcher, side) && frame->line;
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
    if (are_ours) {
        if (is_one_build(matcher) || same_id)
            return MATCH_BY_OFFSET;
        return MATCH_BY_NAME;
    }
    if (same_id && (a->facts[FACT_RUN_ID] != RUN_ID_UNKNOWN || look_like_one_run(matcher)))
        return MATCH_BY_ADDRESS;
    return MATCH_BY_NAME;
}

static void add_function(struct matcher *matcher, const char *function, bool without_parameters) {
    buffer_add_text(&matcher->text, "f ");
    name_add_stable(&matcher->text, function);
    for (char *at = strchr(buffer_text(&matcher->text), '#'); at; at = strchr(at, '#'))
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

/* A frame with no names is known by its module, and by its place there if the two sides agree on
 * what is where in that module. */
static void add_nameless_key(struct matcher *matcher, int side, const struct frame *frame) {
    bool is_comparable;
    uint64_t place;
    if (frame->flags & FRAME_HAS_OFFSET) {
        add_build(matcher, frame_module(matcher->sides[side], frame));
        is_comparable = look_up(matcher) == BOTH_SIDES;
        place = frame->offset;
    } else {
        add_module_name(matcher, side, frame->module);
        buffer_add_text(&matcher->text, " is comparable");
        is_comparable = look_up(matcher) != 0;
        place = frame->address;
    }
    add_module_name(matcher, side, frame->module);
    if (is_comparable)
        buffer_printf(&matcher->text, " %" PRIx64, place);
}

static void add_name_key(struct matcher *matcher, int side, const struct frame *frame) {
    if (frame->function) {
        add_function(matcher, frame->function, true);
        bool is_ever_bare = look_up(matcher) != 0;
        add_function(matcher, frame->function, is_ever_bare);
    } else if (frame->file) {
        buffer_printf(&matcher->text, "in %s", text_basename(frame->file));
    } else {
        add_nameless_key(matcher, side, frame);
    }
}

/* A script may have been edited between two runs of one interpreter, and a JIT's addresses differ
 * in each. Within a run, a JIT's frame may have got its name only after the first snapshot. */
static void add_language_key(struct matcher *matcher, enum matching matching,
                             const struct frame *frame) {
    const struct snapshot *const *sides = matcher->sides;
    bool is_one_run = matching != MATCH_BY_NAME && sides[0]->facts[FACT_STARTED_UNIX_MS] ==
                                                       sides[1]->facts[FACT_STARTED_UNIX_MS];
    const char *file = text_or(frame->file, "");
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
        uint32_t line = frame->address > LAST_FALSE_ADDRESS ? 0 : frame->line;
        buffer_printf(&matcher->text, "%" PRIx64 " %s %u", frame->address,
                      text_or(frame->function, ""), line);
    } else if (frame->flags & FRAME_INLINED) { /* only one side may have been given names */
        return KEY_NONE;
    } else if (module) {
        add_build(matcher, module);
        buffer_printf(&matcher->text, " %" PRIx64, frame->offset);
    } else {
        buffer_printf(&matcher->text, " %" PRIx64, frame->address);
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
