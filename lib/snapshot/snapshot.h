/* snapshot.h: the one model of a heap at a moment, whoever recorded it. Everything that a snapshot
 * points to lives in its arena. */
#pragma once
#include "base/alloc.h"
#include "base/arena.h"
#include "base/buffer.h"
#include "base/names.h"
#include "snapshot/histogram.h"
#include "snapshot/holder_types.h"
#include "snapshot/kinds.h"
#include "snapshot/memory_group_types.h"
#include "snapshot/messages.h"

enum figure {
    LIVE_BYTES,
    LIVE_BLOCKS,
    ALLOCATED_BYTES,
    ALLOCATED_BLOCKS,
    FREED_BYTES,
    FREED_BLOCKS,
    TEMPORARY_BLOCKS,
    MAPPED_BYTES,
    PINNED_BYTES, /* allocator slack that its live blocks keep resident */
    UNREACHABLE_BYTES,
    UNREACHABLE_BLOCKS,
    INDIRECT_BYTES, /* the unreachable bytes that other unreachable blocks point to */
    INDIRECT_BLOCKS,
    NAMED_BYTES, /* live in the stack's named heap */
    NAMED_BLOCKS,
    RESIDENT_BYTES, /* of its blocks and mappings, its threads' stacks and its libraries */
    PRIVATE_BYTES,  /* the resident bytes that no other process maps */
    COPIED_BYTES,   /* the private bytes that a forked process inherited */
    REUSABLE_BYTES, /* live in objects whose memory an interpreter passes on with no call */
    FIGURE_COUNT,
};
#define LIVE_FIGURES (1U << LIVE_BYTES | 1U << LIVE_BLOCKS)
#define LEAK_FIGURES (0xfU << UNREACHABLE_BYTES)
#define NAMED_FIGURES (1U << NAMED_BYTES | 1U << NAMED_BLOCKS)
#define PAGE_FIGURES (1U << RESIDENT_BYTES | 1U << PRIVATE_BYTES | 1U << COPIED_BYTES)
#define HEAP_FIGURES ((1U << (TEMPORARY_BLOCKS + 1)) - 1)

struct figure_info {
    const char *name;  /* in JSON, .snap files and --metric */
    const char *title; /* leads a report */
    bool is_bytes;
    enum figure partner; /* the blocks for these bytes, and the reverse; else itself */
};
extern const struct figure_info figure_table[FIGURE_COUNT];

static inline bool figure_is_of_pages(enum figure figure) {
    return PAGE_FIGURES >> figure & 1;
}

/* Numbers about the whole process. Any may be absent. */
enum fact {
    FACT_PID,
    FACT_RUN_ID, /* the same in all snapshots of one process */
    FACT_TIME_MS,
    FACT_STARTED_UNIX_MS,
    FACT_DUMPED_UNIX_MS, /* the date of a core file, which has no other time */
    FACT_PEAK_BYTES,
    FACT_LOST_EVENTS,
    FACT_UNKNOWN_FREES,
    FACT_SAMPLE_BYTES,
    FACT_VERIFIED_STACKS,
    FACT_UNWIND_DISAGREEMENTS,
    FACT_EXIT_STATUS,
    FACT_EXIT_SIGNAL,
    FACT_SCAN_PAUSE_US,
    FACT_PAUSED_MS,
    FACT_RUNNER_PID,
    FACT_FORKED_MS, /* when it was forked, on its ancestor's clock, which it goes on with; else 0 */
    FACT_HOLDER_COUNT,     /* only if a scan named the holders */
    FACT_UNRECORDED_BYTES, /* only if a scan took blocks from the allocator. They have no frames */
    FACT_WHOLE_HEAP_BYTES, /* only if it has a `whole_heap`: the live bytes in it */
    FACT_CGROUP_LIMIT_BYTES, /* from here on, facts about its tightest control group */
    FACT_CGROUP_USED_BYTES,
    FACT_CGROUP_ANON_BYTES,
    FACT_CGROUP_FILE_BYTES,
    FACT_CGROUP_SHMEM_BYTES,
    FACT_CGROUP_KERNEL_BYTES,
    FACT_RSS_BYTES, /* from here on, facts about memory */
    FACT_VIRTUAL_BYTES,
    FACT_HEAP_EXTRA_BYTES,
    FACT_PRIVATE_BYTES,
    FACT_PROPORTIONAL_BYTES,
    FACT_SHMEM_BYTES,
    FACT_HUGE_PAGE_BYTES,
    FACT_SWAP_BYTES,
    FACT_UNMAPPED_SHMEM_BYTES,
    FACT_DEV_SHM_BYTES, /* of all the files there, whoever made them */
    FACT_THREADS,
    FACT_UNJOINED_THREADS,
    FACT_LIBRARIES,
    /* Anonymous and shared memory that is not the allocator's, the tracer's or a stack. */
    FACT_OUTSIDE_HEAP_BYTES,
    FACT_RUNTIME_HEAP_BYTES, /* the part of that which a garbage collector manages */
    FACT_ARENAS, /* from here on, facts that need the whole heap; first those of any malloc */
    FACT_TRIMMABLE_BYTES,
    FACT_FREE_BYTES,
    FACT_FREE_RESIDENT_BYTES,
    FACT_FREE_IN_ONE_ARENA_BYTES, /* the most free resident bytes of any arena */
    FACT_CACHED_BYTES,            /* from here on, facts of an allocator that has slabs */
    FACT_FREE_IN_SLABS_BYTES,
    FACT_PINNING_SIZE, /* of the blocks whose slabs have the most of that */
    FACT_FREE_OF_THAT_SIZE_BYTES,
    FACT_HEAP_RESIDENT_BYTES, /* from here on, the parts of RSS */
    FACT_SLACK_BYTES,
    FACT_MAPPED_RESIDENT_BYTES,
    FACT_FILE_BYTES,
    FACT_STACK_BYTES,
    FACT_TRACER_BYTES,
    FACT_OTHER_BYTES,
    FACT_COUNT,
};
_Static_assert(FACT_COUNT < 64, "has_facts has a bit for each");
/* As files have them. In JSON, a name with a dot is that of a member of another object. */
extern const char *const fact_names[FACT_COUNT];
/* Another tool's runs have ids below 0. A lone snapshot of one, as vgdb writes it, has this. */
enum { RUN_ID_UNKNOWN = 0 };

enum text_field {
    TEXT_COMMAND,
    TEXT_NAME,
    TEXT_LABEL,
    TEXT_TRIGGER,
    TEXT_ENDING,
    TEXT_RUNTIME,
    TEXT_ALLOCATOR,        /* whose heap was walked; of several, the largest */
    TEXT_ALLOCATOR_PREFIX, /* that its build has given the variable for its settings */
    TEXT_COUNT
};
extern const char *const text_field_names[TEXT_COUNT];

struct module {
    const char *path;
    const char *build_id; /* in hex, or NULL */
    uint64_t bias;
};

enum frame_flag {
    FRAME_INLINED = 1, /* into the frame after it, which has the same address */
    FRAME_HAS_OFFSET = 2,
    FRAME_CUT = 4,     /* a mark: the stack went on beyond the depth limit */
    FRAME_BROKEN = 8,  /* a mark: no unwind table led further */
    FRAME_HIDDEN = 16, /* a mark: stands for callers under another tool's threshold */
    FRAME_LABEL = 32,  /* a mark: names a group of blocks, such as a thread's */
    FRAME_MARKS = FRAME_CUT | FRAME_BROKEN | FRAME_HIDDEN | FRAME_LABEL,
    FRAME_MAIN = 64, /* derived from the name */
    /* With FRAME_CUT: it stands for all the callers of stacks that were folded. */
    FRAME_FOLDED = 128,
    FRAME_OPTIMISED = 1 << 24, /* by a JIT, so its callees may have been inlined without a trace */
    FRAME_STORED_FLAGS =
        FRAME_OPTIMISED | FRAME_INLINED | FRAME_HAS_OFFSET | FRAME_MARKS | FRAME_FOLDED,
};

/* Files store these numbers, so a new one goes last. Each has a row in languages.c. */
enum language {
    LANGUAGE_NATIVE,
    LANGUAGE_PYTHON,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_JAVA,
    LANGUAGE_JIT, /* generated code of no known language */
    LANGUAGE_GO,
    LANGUAGE_DOTNET,
};

/* Strings are NULL when unknown. Within a snapshot, equal strings are the same pointer. */
struct frame {
    const char *function, *file;
    uint64_t address; /* the return address in the process; 0 if unknown */
    uint64_t offset;  /* the address minus the module's load bias */
    uint32_t line;
    uint32_t module; /* counts from 1; 0 is none */
    uint32_t flags;
    uint8_t language; /* an enum language, or that of a later version */
    uint8_t author;   /* an enum frame_author, if the recorder could tell; else 0 */
    /* Its names as Valgrind sees them, one a line, unless `function` is the only one: the linker's
     * names, or for an inlined frame the name in the source. */
    const char *symbols;
    const char *shared_with; /* the other functions that have this same code, one a line */
};

struct thread {
    const char *name;
    uint32_t tid; /* 0 stands for all ended threads of that name */
};

/* The live blocks that one thread allocated at one stack in one span of time. */
struct cohort {
    int64_t first_ms, last_ms, bytes, blocks;
    uint32_t thread;
};

struct stack {
    uint32_t *frames; /* innermost first */
    uint32_t depth;
    uint32_t cohort_count;
    struct cohort *cohorts;
    const char *heap; /* a named heap; NULL for malloc's */
    /* The linker's name of the function that was called; NULL if unknown; "" if there were several.
     */
    const char *allocator;
    struct histogram histogram;
    int64_t figures[FIGURE_COUNT];
    double variance; /* of its live bytes, if they are an estimate */
    /* What it had when its process was forked: of the allocated figures, or else of the mapped or
     * named ones. */
    int64_t bytes_at_fork, blocks_at_fork;
};

/* The indirectly lost blocks of one stack that directly lost blocks of another lead to. In a
 * difference, those of the earlier side are negative. */
struct lost_group {
    uint32_t leader, stack;
    int64_t bytes, blocks;
};

struct share {
    uint32_t stack;
    int64_t bytes;
};

/* A process that this one was forked from. Its blocks are those born up to `until_ms`, and after
 * those of the ancestor before it. */
struct ancestor {
    int64_t run_id, until_ms;
};
enum { ANCESTOR_LIMIT = 16 };

/* A moment of the run. Its shares, if it has any, are the largest stacks of that moment. */
struct point {
    int64_t time_ms, live_bytes, rss_bytes, allocated_bytes, allocated_blocks;
    bool is_peak;
    uint32_t share_count;
    struct share *shares;
};

/* What a scan can still say of memory whose blocks it cannot read. */
struct unread_count {
    const char *name; /* of a class */
    int64_t amount;   /* the number of pointers to its vtable */
};
enum { UNREAD_COUNT_LIMIT = 256 };

/* A part of a .snap file that a later version added. */
struct unknown_part {
    char tag[4];
    const void *data;
    size_t size;
};

enum {
    STARTUP_FRAME_LIMIT = 6, /* main and its callers */
    STACK_DEPTH_LIMIT = 1 << 16,
    SNAPSHOT_FRAME_LIMIT = 1 << 29
};
#define FIGURE_LIMIT (INT64_C(1) << 61) /* so that sums and differences cannot overflow */

struct snapshot {
    struct arena arena;
    uint32_t has_figures; /* a bit for each enum figure */
    uint64_t has_facts;   /* a bit for each enum fact */
    bool has_tree, has_cohorts;
    enum snapshot_kind kind; /* snapshot_set_text derives it from TEXT_NAME */
    enum ending ending;      /* snapshot_set_text derives it from TEXT_ENDING */
    int64_t totals[FIGURE_COUNT];
    int64_t facts[FACT_COUNT];
    const char *texts[TEXT_COUNT];
    struct message_list warnings, notes;
    VEC(struct module) modules;
    VEC(struct frame) frames;
    VEC(struct stack) stacks;
    /* Whoever renumbers the stacks must drop the lost groups and the holdings. */
    VEC(struct lost_group) lost_groups;
    VEC(struct holding) holdings;
    VEC(struct ancestor) ancestors; /* the oldest first */
    VEC(struct holder) holders;
    VEC(struct thread) threads;
    VEC(struct point) timeline;
    VEC(struct unread_count) unread_counts;
    VEC(struct memory_group) groups;
    /* The bytes of another .snap: this moment of a partial trace with all its blocks, and their
     * scan. It is kept apart so that this one can still be compared with the others of its run. */
    struct buffer whole_heap;
    VEC(struct unknown_part) unknown_parts;
    struct names strings;
    struct index frame_index, module_index, holder_index;
};

struct snapshot *snapshot_new(void);
void snapshot_free(struct snapshot *snapshot);
/* Replaces the totals, facts, texts, notes, unread counts and groups with those of `from`. */
void snapshot_take_head(struct snapshot *copy, const struct snapshot *from);
/* A snapshot with the totals, facts, texts and notes of `from`, and no stacks. */
struct snapshot *snapshot_like(const struct snapshot *from);

const char *snapshot_intern(struct snapshot *snapshot, const char *text);
/* Copies `text`, which may be NULL, and sets the kind that it stands for. */
void snapshot_set_text(struct snapshot *snapshot, enum text_field field, const char *text);
/* Adding a module, a frame or a mark copies its strings. If an equal one is there already, the
 * result is the number of that one. */
uint32_t snapshot_add_module(struct snapshot *snapshot, struct module module);
uint32_t snapshot_add_frame(struct snapshot *snapshot, struct frame frame);
uint32_t snapshot_add_mark(struct snapshot *snapshot, enum frame_flag mark);
/* Adds another snapshot's frame, with its module. */
uint32_t snapshot_import_frame(struct snapshot *snapshot, const struct snapshot *from,
                               struct frame frame);
/* Writes the stack's frames to `out` as `snapshot` numbers them, and imports each one only once.
 * `known` has a place for every frame of `from`; it starts zeroed and is kept between calls. */
void snapshot_import_path(struct snapshot *snapshot, const struct snapshot *from,
                          const struct stack *stack, uint32_t *known, uint32_t *out);
/* Copies `frames`. The result is valid until the next call. */
struct stack *snapshot_add_stack(struct snapshot *snapshot, const uint32_t *frames, size_t depth);
/* Adds a warning or a note, as its kind says. One that is there already is not repeated. */
__attribute__((format(printf, 3, 4))) void
snapshot_add_message(struct snapshot *snapshot, enum message_kind kind, const char *format, ...);
/* Copies its name. One that is there already gains the amount. */
void snapshot_add_unread_count(struct snapshot *snapshot, struct unread_count unread_count);
/* Sets the totals to the sums over the stacks. */
void snapshot_sum(struct snapshot *snapshot);

static inline bool snapshot_has(const struct snapshot *snapshot, enum figure figure) {
    return snapshot->has_figures >> figure & 1;
}

static inline bool snapshot_knows(const struct snapshot *snapshot, enum fact fact) {
    return snapshot->has_facts >> fact & 1;
}

static inline void snapshot_set(struct snapshot *snapshot, enum fact fact, int64_t value) {
    snapshot->facts[fact] = value;
    snapshot->has_facts |= 1ULL << fact;
}

static inline void snapshot_forget(struct snapshot *snapshot, enum fact fact) {
    snapshot->facts[fact] = 0;
    snapshot->has_facts &= ~(1ULL << fact);
}

/* The anonymous and shared memory in which a leak would pass a gate on live bytes. */
static inline int64_t snapshot_unseen_bytes(const struct snapshot *snapshot) {
    return snapshot->facts[FACT_OUTSIDE_HEAP_BYTES] - snapshot->facts[FACT_RUNTIME_HEAP_BYTES];
}

bool snapshots_are_of_one_run(const struct snapshot *before, const struct snapshot *after);
/* Whether it is of a process that was not traced, and so has no frames at all. */
bool snapshot_is_inspection(const struct snapshot *snapshot);

/* Whether it is libc or the loader. */
bool module_is_of_libc(const struct module *module);
bool module_is_shim(const struct module *module);

static inline const struct module *frame_module(const struct snapshot *snapshot,
                                                const struct frame *frame) {
    return frame->module ? &snapshot->modules.items[frame->module - 1] : NULL;
}

static inline const struct frame *stack_frame(const struct snapshot *snapshot,
                                              const struct stack *stack, size_t level) {
    return &snapshot->frames.items[stack->frames[level]];
}

static inline bool stack_is_folded(const struct snapshot *snapshot, const struct stack *stack) {
    return stack->depth && stack_frame(snapshot, stack, stack->depth - 1)->flags & FRAME_FOLDED;
}

/* Adds the figures of `more` to those of `sum`. */
void stack_add(struct stack *sum, const struct stack *more);
/* Notes that a stack of `snapshot` also stands for blocks from `allocator`, which may be NULL. */
void stack_add_allocator(struct snapshot *snapshot, struct stack *stack, const char *allocator);
/* The stack's depth without the start-up frames below `main`. */
uint32_t stack_depth_to_main(const struct snapshot *snapshot, const struct stack *stack);
