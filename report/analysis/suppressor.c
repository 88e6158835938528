/* A rule is a glob over frames, in which "..." is the star. It is run as an automaton: after each
 * frame, `active[i]` says that the first i steps can match the frames so far. The rule matches as
 * soon as all its steps do, whatever frames follow.
 *
 * Our stacks differ from Valgrind's in two ways. They lack the allocator's own frames, which are
 * put back from the stack's `allocator`. And they lack the functions that are inlined within glibc,
 * so there a rule's literal steps may be skipped up to one that names the frame. */
#include "report/analysis/suppressor.h"

#include "base/text.h"
#include "snapshot/demangle.h"
#include "snapshot/languages.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define VALGRIND_OBJECT "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so"
enum { KINDS_ARE_KNOWN = 0x80 }; /* a bit beside those of enum leak_kind */
enum answer { NOT_ASKED, NO, YES };

struct amount {
    int64_t bytes, blocks;
};

/* The indirectly lost blocks of one stack that suppressed blocks lead to. */
struct led {
    struct amount now, before;
};

struct suppressor {
    const struct suppressions *suppressions;
    const struct sheet *sheet;
    const struct snapshot *snapshot; /* the snapshot of `sheet` */
    uint8_t **answers; /* by step and then by frame; NULL until the step is first tried */
    uint8_t *kinds;    /* by stack: the kinds of leak that the rules suppress there */
    struct led *led;   /* by stack; NULL until it is needed */
    struct buffer name;
};

/* The frames that versions of Valgrind show for an allocator, besides its own name alone. */
static const struct {
    const char *allocator, *frames[2];
} shown_as[] = {
    {"realloc(NULL)", {"malloc"}},
    {"realloc(NULL)", {"malloc", "realloc"}},
    {"reallocarray", {"malloc"}},
    {"reallocarray", {"realloc"}},
    {"reallocarray", {"realloc", "reallocarray"}},
    {"posix_memalign", {"memalign", "posix_memalign"}},
    {"aligned_alloc", {"memalign"}},
    {"valloc", {"memalign"}},
    {"valloc", {"memalign", "valloc"}},
};
/* Tried for a stack from a massif file, or from a snapshot that does not record its allocator. */
static const char *const likely_allocators[] = {"malloc",
                                                "calloc",
                                                "realloc",
                                                "memalign",
                                                "posix_memalign",
                                                "aligned_alloc",
                                                "_Znwm",
                                                "_Znam",
                                                "_ZnwmRKSt9nothrow_t",
                                                "_ZnamRKSt9nothrow_t"};

struct suppressor *suppressor_new(const struct suppressions *suppressions,
                                  const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!suppressions->rules.count)
        return NULL;
    struct suppressor *suppressor = must_calloc(1, sizeof *suppressor);
    *suppressor =
        (struct suppressor){.suppressions = suppressions,
                            .sheet = sheet,
                            .snapshot = snapshot,
                            .answers = must_calloc(suppressions->steps.count, sizeof(uint8_t *)),
                            .kinds = must_calloc(snapshot->stacks.count, 1)};
    return suppressor;
}

void suppressor_free(struct suppressor *suppressor) {
    if (!suppressor)
        return;
    for (size_t i = 0; i < suppressor->suppressions->steps.count; i++)
        free(suppressor->answers[i]);
    free(suppressor->answers);
    free(suppressor->kinds);
    free(suppressor->led);
    VEC_FREE(suppressor->name);
    free(suppressor);
}

static bool glob_matches(const struct step *step, const char *name) {
    return !fnmatch(step->glob, text_or(name, "???"), 0);
}

static bool function_matches(struct suppressor *suppressor, const struct step *step,
                             const struct frame *frame) {
    if (frame->function && !strcmp(step->glob, "(below main)"))
        return text_starts(frame->function, "__libc_start_") || !strcmp(frame->function, "_start");
    if ((text_same(frame->function, "clone3") || text_same(frame->function, "__clone3")) &&
        glob_matches(step, "clone")) /* under Valgrind, libc falls back on clone */
        return true;
    if (step->demangled && (!frame->symbols || frame->flags & FRAME_INLINED) &&
        text_same(step->demangled, frame->function))
        return true;
    if (!frame->symbols)
        return glob_matches(step, frame->function);
    suppressor->name.count = 0;
    buffer_add_text(&suppressor->name, frame->symbols);
    char *rest = buffer_text(&suppressor->name);
    while (rest)
        if (glob_matches(step, strsep(&rest, "\n")))
            return true;
    return false;
}

static bool frame_matches(struct suppressor *suppressor, const struct step *step,
                          const struct frame *frame) {
    const struct module *module = frame_module(suppressor->snapshot, frame);
    switch (step->kind) {
    case STEP_FUNCTION:
        return function_matches(suppressor, step, frame);
    case STEP_OBJECT:
        return glob_matches(step, module ? module->path : NULL);
    case STEP_SOURCE:
        if (step->line && step->line != frame->line)
            return false;
        if (!frame->file)
            return glob_matches(step, NULL);
        return glob_matches(step, text_basename(frame->file));
    default:
        return (frame->function && glob_matches(step, frame->function)) ||
               (frame->file && glob_matches(step, frame->file)) ||
               (module && glob_matches(step, module->path));
    }
}

static bool allocator_matches(const struct step *step, const char *symbol) {
    if (step->kind == STEP_SOURCE)
        return false;
    if (step->kind == STEP_OBJECT)
        return glob_matches(step, VALGRIND_OBJECT);
    if (step->kind != STEP_ANY_NAME)
        return glob_matches(step, symbol);
    char *name = demangle(symbol);
    char intercepted[64];
    snprintf(intercepted, sizeof intercepted, "__interceptor_%s", name);
    bool matches =
        *name && (glob_matches(step, name) || (*symbol != '_' && glob_matches(step, intercepted)));
    free(name);
    return matches;
}

/* One frame of a stack: the allocator's if `symbol` is set, or else one of the snapshot's. */
struct frame_place {
    const char *symbol;
    uint32_t frame;
};

static bool step_matches(struct suppressor *suppressor, size_t number, struct frame_place place) {
    const struct step *step = &suppressor->suppressions->steps.items[number];
    const struct snapshot *snapshot = suppressor->snapshot;
    if (place.symbol)
        return allocator_matches(step, place.symbol);
    if (!suppressor->answers[number])
        suppressor->answers[number] = must_calloc(snapshot->frames.count, 1);
    uint8_t *answer = &suppressor->answers[number][place.frame];
    if (*answer == NOT_ASKED) {
        bool matches = frame_matches(suppressor, step, &snapshot->frames.items[place.frame]);
        *answer = matches ? YES : NO;
    }
    return *answer == YES;
}

static bool lacks_inlined_frames(const struct snapshot *snapshot, struct frame_place place) {
    if (place.symbol)
        return false;
    const struct frame *frame = &snapshot->frames.items[place.frame];
    const struct module *module = frame_module(snapshot, frame);
    return !frame->file && module && module_is_of_libc(module);
}

/* Takes one frame. False once no step is active. */
static bool advance(struct suppressor *suppressor, const struct rule *rule, bool *active,
                    struct frame_place place) {
    const struct step *steps = suppressor->suppressions->steps.items + rule->first_step;
    bool may_skip = lacks_inlined_frames(suppressor->snapshot, place);
    /* Rules that were written for other tools know nothing of interpreted frames. */
    bool is_optional =
        !place.symbol && frame_is_interpreted(&suppressor->snapshot->frames.items[place.frame]);
    bool is_alive = false;
    bool moves_on = false;       /* the step before has taken this frame */
    bool was_skipped_to = false; /* the step before may name a function that is inlined here */
    for (size_t i = 0; i < rule->step_count; i++) {
        bool was_active = active[i];
        bool is_star = steps[i].kind == STEP_ANY_FRAMES;
        bool is_name = steps[i].kind == STEP_FUNCTION && steps[i].is_literal;
        bool is_tried = was_active || (was_skipped_to && is_name);
        active[i] = moves_on || (was_active && (is_star || is_optional));
        is_alive |= active[i];
        if (is_star)
            moves_on = active[i];
        else
            moves_on = is_tried && step_matches(suppressor, rule->first_step + i, place);
        was_skipped_to = may_skip && is_tried && is_name;
    }
    active[rule->step_count] = moves_on;
    return is_alive || moves_on;
}

static bool has_frame_at(const struct snapshot *snapshot, const struct stack *stack,
                         uint32_t level) {
    return level < stack->depth && !(stack_frame(snapshot, stack, level)->flags & FRAME_MARKS);
}

/* `allocator` has the one or two frames that go before the stack's own. */
static bool rule_matches(struct suppressor *suppressor, const struct rule *rule,
                         const struct stack *stack, const char *const allocator[2]) {
    const struct step *steps = suppressor->suppressions->steps.items + rule->first_step;
    bool active[SUPPRESSION_STEP_LIMIT + 1];
    active[0] = true;
    for (size_t i = 0; i < rule->step_count; i++)
        active[i + 1] = active[i] && steps[i].kind == STEP_ANY_FRAMES;
    uint32_t own = allocator[1] ? 2 : 1;
    for (uint32_t level = 0; !active[rule->step_count]; level++) {
        struct frame_place place = {0};
        if (level < own)
            place.symbol = allocator[level];
        else if (has_frame_at(suppressor->snapshot, stack, level - own))
            place.frame = stack->frames[level - own];
        else
            return false;
        if (!advance(suppressor, rule, active, place))
            return false;
    }
    return true;
}

static bool matches_as_valgrind_shows(struct suppressor *suppressor, const struct rule *rule,
                                      const struct stack *stack) {
    for (size_t i = 0; i < COUNT_OF(shown_as); i++)
        if (!strcmp(stack->allocator, shown_as[i].allocator) &&
            rule_matches(suppressor, rule, stack, shown_as[i].frames))
            return true;
    return false;
}

static bool matches_with_likely_allocator(struct suppressor *suppressor, const struct rule *rule,
                                          const struct stack *stack) {
    for (size_t i = 0; i < COUNT_OF(likely_allocators); i++)
        if (rule_matches(suppressor, rule, stack, (const char *[]){likely_allocators[i], NULL}))
            return true;
    return false;
}

static bool rule_matches_stack(struct suppressor *suppressor, const struct rule *rule,
                               const struct stack *stack) {
    const char *own = text_or(stack->allocator, "");
    if (!strcmp(own, "realloc(NULL)"))
        own = "realloc";
    if (rule_matches(suppressor, rule, stack, (const char *[]){own, NULL}))
        return true;
    const struct step *steps = suppressor->suppressions->steps.items + rule->first_step;
    bool is_sanitizers = steps[rule->step_count - 1].kind == STEP_ANY_NAME;
    if (is_sanitizers)
        return false;
    if (stack->allocator)
        return matches_as_valgrind_shows(suppressor, rule, stack);
    return matches_with_likely_allocator(suppressor, rule, stack);
}

static unsigned kinds_of(struct suppressor *suppressor, size_t stack) {
    uint8_t *kinds = &suppressor->kinds[stack];
    if (!(*kinds & KINDS_ARE_KNOWN)) {
        *kinds = KINDS_ARE_KNOWN;
        VEC_EACH (rule, suppressor->suppressions->rules)
            if (rule->leak_kinds & ~*kinds &&
                rule_matches_stack(suppressor, rule, &suppressor->snapshot->stacks.items[stack]))
                *kinds |= rule->leak_kinds;
    }
    return *kinds;
}

bool suppressor_covers(struct suppressor *suppressor, size_t stack) {
    return suppressor && kinds_of(suppressor, stack) & LEAK_DIRECT;
}

static void find_led(struct suppressor *suppressor) {
    suppressor->led = must_calloc(suppressor->snapshot->stacks.count, sizeof *suppressor->led);
    VEC_EACH (group, suppressor->snapshot->lost_groups) {
        if (!suppressor_covers(suppressor, group->leader))
            continue;
        struct led *led = &suppressor->led[group->stack];
        led->now.bytes += group->bytes;
        led->now.blocks += group->blocks;
        if (group->blocks < 0) { /* it is of the earlier side of a difference */
            led->before.bytes -= group->bytes;
            led->before.blocks -= group->blocks;
        }
    }
}

/* Sets the leak figures of `part` to what is suppressed of those of `whole`. */
static void take_part(int64_t *part, const int64_t *whole, unsigned kinds, struct amount led) {
    struct amount indirect = led;
    if (kinds & LEAK_INDIRECT)
        indirect =
            (struct amount){.bytes = whole[INDIRECT_BYTES], .blocks = whole[INDIRECT_BLOCKS]};
    part[UNREACHABLE_BYTES] = part[INDIRECT_BYTES] = indirect.bytes;
    part[UNREACHABLE_BLOCKS] = part[INDIRECT_BLOCKS] = indirect.blocks;
    if (kinds & LEAK_DIRECT) {
        part[UNREACHABLE_BYTES] += whole[UNREACHABLE_BYTES] - whole[INDIRECT_BYTES];
        part[UNREACHABLE_BLOCKS] += whole[UNREACHABLE_BLOCKS] - whole[INDIRECT_BLOCKS];
    }
}

struct suppressed_part suppressor_lost_part(struct suppressor *suppressor, size_t number) {
    struct suppressed_part part = {0};
    if (!suppressor)
        return part;
    if (!suppressor->led)
        find_led(suppressor);
    const struct stack *stack = &suppressor->snapshot->stacks.items[number];
    take_part(part.figures, stack->figures, kinds_of(suppressor, number),
              suppressor->led[number].now);
    const int64_t *before = sheet_row(suppressor->sheet, stack)->before;
    if (before)
        take_part(part.before, before, kinds_of(suppressor, number),
                  suppressor->led[number].before);
    return part;
}
