/* A Python call may add no native frame, so the Python stack is numbered apart, in the same table
 * of stack ids, with a line's key in place of a return address. One more step joins the two:
 *
 *     native:  main > eval > sort > eval > malloc           id 40
 *     Python:  | <module>:9 > load:4 | key:2                id 57     | is an entry into `eval`
 *     joined:  40, then FRAME_JOIN | 57              id 58     the collector merges them
 *
 * The outer frames are mostly those of the thread's last stack, and keep their ids.
 *
 * Invariant: a code object and an instruction stand for one line until that object dies. */
#include "preload/runtimes/python/stack.h"

#include "preload/hooks/real.h"
#include "preload/libc/libc.h"
#include "preload/runtimes/python/lines.h"
#include "preload/runtimes/python/runtime.h"

#include <sys/param.h>

enum { LINE_SLOT_BITS = 12, FIRST_ENTRY_OWNER = 3, REFERENCE_TAG = 3 };

/* A frame, or an entry into the evaluator if `code` is 0. */
struct step {
    uintptr_t code, instruction;
    const void *frame;
    uint32_t id; /* of the Python stack from here outward */
};

struct python_cache {
    uint64_t all_deaths; /* when `last` was made */
    uint32_t numbering, count, ending;
    struct line_cursor cursor;
    struct known_line {
        uintptr_t code, instruction;
        uint64_t key;
        uint32_t deaths;
    } lines[1 << LINE_SLOT_BITS];
    struct step steps[]; /* the last stack, outermost first; then this one, innermost first */
};

/* Shutdown frees other threads' states while they run on. It says so first. The thread that shuts
 * down is then the one with the GIL or, while that is given up, the process's first. */
static INLINE bool is_intact(const void *thread) {
    atomic_thread_fence(memory_order_acquire); /* with the store that begins the shutdown */
    return LIKELY(!python.is_finalizing()) || python.attached_thread_state() == thread ||
           libc_is_in_first_stack((uintptr_t)__builtin_frame_address(0));
}

static INLINE const void *innermost_frame(const uintptr_t *hook_frame) {
    const struct python_layout *layout = &python.layout;
    /* Later versions keep the state in a thread-local variable, and the loader may be in the
     * middle of making room for those. */
    if (UNLIKELY(code_range_holds(real_facts.loader, (void *)hook_frame[1])) &&
        (layout->minor >= 15 || python.is_finalizing()))
        return NULL;
    const void *thread = python.own_thread_state();
    if (!thread || !is_intact(thread) ||
        PYTHON_FIELD(pthread_t, thread, layout->thread_id) != pthread_self())
        return NULL;
    const void *frame = PYTHON_FIELD(void *, thread, layout->thread_frame);
    if (layout->minor == 11 || layout->minor == 12) {
        if (!is_intact(thread))
            return NULL;
        frame = PYTHON_FIELD(void *, frame, layout->cframe_frame);
    }
    if (!is_intact(thread))
        return NULL;
    return frame;
}

/* Returns the end of what it wrote, which may be one past `limit`. `*frame` is what is left. */
static INLINE struct step *read_frames(const void **frame, struct step *step,
                                       const struct step *limit) {
    const struct python_layout layout = python.layout;
    const void *at = *frame;
    for (; at && step < limit; at = PYTHON_FIELD(void *, at, layout.frame_previous)) {
        uint8_t entry = layout.minor <= 10 ? 1 : PYTHON_FIELD(uint8_t, at, layout.frame_entry);
        bool is_entry = entry >= (layout.minor <= 11 ? 1 : FIRST_ENTRY_OWNER);
        if (layout.minor <= 11 || !is_entry) { /* later versions mark an entry by an empty frame */
            step->code = PYTHON_FIELD(uintptr_t, at, layout.frame_code) & -(REFERENCE_TAG + 1UL);
            if (layout.minor <= 10)
                step->instruction = PYTHON_FIELD(uint32_t, at, layout.frame_instruction);
            else
                step->instruction = PYTHON_FIELD(uintptr_t, at, layout.frame_instruction);
            step++->frame = at;
        }
        if (is_entry) {
            step->code = step->instruction = 0;
            step++;
        }
    }
    *frame = at;
    return step;
}

static INLINE uint64_t line_key(struct recorder *recorder, struct python_cache *cache,
                                const struct step *step) {
    size_t slot =
        (step->code * 31 + step->instruction) * 0x9e3779b97f4a7c15ULL >> (64 - LINE_SLOT_BITS);
    struct known_line *first = &cache->lines[slot], *second = &cache->lines[slot ^ 1];
    struct known_line *line = first->instruction == step->instruction ? first : second;
    /* Relaxed: see count_death. */
    uint32_t deaths = atomic_load_explicit(python_deaths_at(step->code), memory_order_relaxed);
    if (LIKELY(line->instruction == step->instruction && line->code == step->code &&
               line->deaths == deaths))
        return line->key;
    if (first->code && first->instruction != step->instruction)
        *second = *first;
    *first = (struct known_line){
        .code = step->code,
        .instruction = step->instruction,
        .key = python_announce_line(recorder, &cache->cursor, step->frame, (void *)step->code),
        .deaths = deaths};
    return first->key;
}

uint32_t python_stack(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native) {
    struct stack_ids *ids = &recorder->ids;
    if (!ids->may_be_interpreted[native])
        return native;
    const void *frame = innermost_frame(hook_frame);
    if (!frame)
        return native;
    struct python_cache *cache =
        runtimes_cache(recorder, sizeof *cache + 2 * (ids->depth + 1UL) * sizeof(struct step));
    if (!cache)
        return native;
    struct step *last = cache->steps;
    struct step *first = last + ids->depth + 1;
    struct step *next = read_frames(&frame, first, first + ids->depth);
    uint32_t ending = frame ? STACK_CUT : STACK_WHOLE;
    uint32_t count = (uint32_t)(next - first);
    /* Relaxed: see count_death. */
    uint64_t deaths = atomic_load_explicit(&python.all_deaths, memory_order_relaxed);

    /* The outer frames that the last stack had too keep their ids. */
    uint32_t same = 0;
    if (LIKELY(cache->all_deaths == deaths && cache->numbering == ids->numbering &&
               cache->ending == ending))
        for (uint32_t most = MIN(count, cache->count);
             same < most && last[same].instruction == next[-1].instruction &&
             last[same].code == next[-1].code;
             next--)
            same++;
    uint32_t id = same ? last[same - 1].id : ending;

    /* The rest are numbered from the outside in, and become the last stack. */
    for (; next-- != first; same++) {
        uint64_t key = FRAME_EVALUATOR_ENTRY;
        if (next->code)
            key = line_key(recorder, cache, next);
        if (key)
            id = stack_ids_extend(recorder, ids, id, key);
        last[same] = (struct step){.code = next->code, .instruction = next->instruction, .id = id};
    }
    cache->all_deaths = deaths;
    cache->numbering = ids->numbering;
    cache->ending = ending;
    cache->count = count;
    return stack_ids_extend(recorder, ids, native, FRAME_JOIN | id);
}
