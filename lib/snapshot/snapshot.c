#include "snapshot/snapshot.h"

#include "base/libc_files.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_LIMIT = 1000 }; /* of each sort, so that finding a repeat stays cheap */

const struct figure_info figure_table[FIGURE_COUNT] = {
    [LIVE_BYTES] = {.name = "live_bytes",
                    .title = "live heap",
                    .is_bytes = true,
                    .partner = LIVE_BLOCKS},
    [LIVE_BLOCKS] = {.name = "live_blocks", .title = "live heap", .partner = LIVE_BYTES},
    [ALLOCATED_BYTES] = {.name = "allocated_bytes",
                         .title = "allocated",
                         .is_bytes = true,
                         .partner = ALLOCATED_BLOCKS},
    [ALLOCATED_BLOCKS] = {.name = "allocated_blocks",
                          .title = "allocated",
                          .partner = ALLOCATED_BYTES},
    [FREED_BYTES] = {.name = "freed_bytes",
                     .title = "freed",
                     .is_bytes = true,
                     .partner = FREED_BLOCKS},
    [FREED_BLOCKS] = {.name = "freed_blocks", .title = "freed", .partner = FREED_BYTES},
    [TEMPORARY_BLOCKS] = {.name = "temporary_blocks",
                          .title = "temporary",
                          .partner = TEMPORARY_BLOCKS},
    [MAPPED_BYTES] = {.name = "mapped_bytes",
                      .title = "direct mappings",
                      .is_bytes = true,
                      .partner = MAPPED_BYTES},
    [PINNED_BYTES] = {.name = "pinned_bytes",
                      .title = "pinned slack",
                      .is_bytes = true,
                      .partner = PINNED_BYTES},
    [UNREACHABLE_BYTES] = {.name = "unreachable_bytes",
                           .title = "unreachable",
                           .is_bytes = true,
                           .partner = UNREACHABLE_BLOCKS},
    [UNREACHABLE_BLOCKS] = {.name = "unreachable_blocks",
                            .title = "unreachable",
                            .partner = UNREACHABLE_BYTES},
    [INDIRECT_BYTES] = {.name = "indirectly_lost_bytes",
                        .title = "indirectly lost",
                        .is_bytes = true,
                        .partner = INDIRECT_BLOCKS},
    [INDIRECT_BLOCKS] = {.name = "indirectly_lost_blocks",
                         .title = "indirectly lost",
                         .partner = INDIRECT_BYTES},
    [NAMED_BYTES] = {.name = "named_heap_bytes",
                     .title = "named heaps",
                     .is_bytes = true,
                     .partner = NAMED_BLOCKS},
    [NAMED_BLOCKS] = {.name = "named_heap_blocks", .title = "named heaps", .partner = NAMED_BYTES},
    [RESIDENT_BYTES] = {.name = "resident_bytes",
                        .title = "resident",
                        .is_bytes = true,
                        .partner = RESIDENT_BYTES},
    [PRIVATE_BYTES] = {.name = "private_bytes",
                       .title = "private",
                       .is_bytes = true,
                       .partner = PRIVATE_BYTES},
    [COPIED_BYTES] = {.name = "copied_bytes",
                      .title = "copied",
                      .is_bytes = true,
                      .partner = COPIED_BYTES},
    [REUSABLE_BYTES] = {.name = "reusable_bytes",
                        .title = "reusable",
                        .is_bytes = true,
                        .partner = REUSABLE_BYTES},
};

const char *const fact_names[FACT_COUNT] = {
    [FACT_PID] = "pid",
    [FACT_RUN_ID] = "run_id",
    [FACT_TIME_MS] = "time_ms",
    [FACT_STARTED_UNIX_MS] = "started_unix_ms",
    [FACT_DUMPED_UNIX_MS] = "dumped_unix_ms",
    [FACT_PEAK_BYTES] = "peak_bytes",
    [FACT_LOST_EVENTS] = "lost_events",
    [FACT_UNKNOWN_FREES] = "unknown_frees",
    [FACT_SAMPLE_BYTES] = "sample_bytes",
    [FACT_VERIFIED_STACKS] = "verified_stacks",
    [FACT_UNWIND_DISAGREEMENTS] = "unwind_disagreements",
    [FACT_EXIT_STATUS] = "exit_status",
    [FACT_EXIT_SIGNAL] = "exit_signal",
    [FACT_RSS_BYTES] = "rss_bytes",
    [FACT_VIRTUAL_BYTES] = "virtual_bytes",
    [FACT_HEAP_EXTRA_BYTES] = "heap_extra_bytes",
    [FACT_PAUSED_MS] = "paused_ms",
    [FACT_RUNNER_PID] = "runner_pid",
    [FACT_FORKED_MS] = "born_ms",
    [FACT_HOLDER_COUNT] = "holder_count",
    [FACT_UNRECORDED_BYTES] = "unrecorded_bytes",
    [FACT_WHOLE_HEAP_BYTES] = "completed_live_bytes",
    [FACT_CGROUP_LIMIT_BYTES] = "cgroup.limit_bytes",
    [FACT_CGROUP_USED_BYTES] = "cgroup.used_bytes",
    [FACT_CGROUP_ANON_BYTES] = "cgroup.anon_bytes",
    [FACT_CGROUP_FILE_BYTES] = "cgroup.file_bytes",
    [FACT_CGROUP_SHMEM_BYTES] = "cgroup.shmem_bytes",
    [FACT_CGROUP_KERNEL_BYTES] = "cgroup.kernel_bytes",
    [FACT_PRIVATE_BYTES] = "memory.private_bytes", /* apart from the figure of that name */
    [FACT_PROPORTIONAL_BYTES] = "proportional_bytes",
    [FACT_SHMEM_BYTES] = "shmem_bytes",
    [FACT_HUGE_PAGE_BYTES] = "huge_page_bytes",
    [FACT_SWAP_BYTES] = "swap_bytes",
    [FACT_DEV_SHM_BYTES] = "dev_shm_bytes",
    [FACT_UNMAPPED_SHMEM_BYTES] = "unmapped_shmem_bytes",
    [FACT_THREADS] = "threads",
    [FACT_UNJOINED_THREADS] = "unjoined_threads",
    [FACT_LIBRARIES] = "libraries",
    [FACT_OUTSIDE_HEAP_BYTES] = "outside_heap_bytes",
    [FACT_RUNTIME_HEAP_BYTES] = "runtime_heap_bytes",
    [FACT_ARENAS] = "arenas",
    [FACT_TRIMMABLE_BYTES] = "trimmable_bytes",
    [FACT_FREE_BYTES] = "free_bytes",
    [FACT_FREE_RESIDENT_BYTES] = "free_resident_bytes",
    [FACT_FREE_IN_ONE_ARENA_BYTES] = "free_in_one_arena_bytes",
    [FACT_CACHED_BYTES] = "cached_bytes",
    [FACT_FREE_IN_SLABS_BYTES] = "free_in_slabs_bytes",
    [FACT_PINNING_SIZE] = "pinning_size",
    [FACT_FREE_OF_THAT_SIZE_BYTES] = "free_of_that_size_bytes",
    [FACT_SCAN_PAUSE_US] = "scan_pause_us",
    [FACT_HEAP_RESIDENT_BYTES] = "heap_resident_bytes",
    [FACT_SLACK_BYTES] = "allocator_slack_bytes",
    [FACT_MAPPED_RESIDENT_BYTES] = "mapped_resident_bytes",
    [FACT_FILE_BYTES] = "file_bytes",
    [FACT_STACK_BYTES] = "stack_bytes",
    [FACT_TRACER_BYTES] = "tracer_bytes",
    [FACT_OTHER_BYTES] = "other_bytes",
};

const char *const text_field_names[TEXT_COUNT] = {
    [TEXT_COMMAND] = "command",     [TEXT_NAME] = "name",
    [TEXT_LABEL] = "label",         [TEXT_TRIGGER] = "trigger",
    [TEXT_ENDING] = "ending",       [TEXT_RUNTIME] = "runtime",
    [TEXT_ALLOCATOR] = "allocator", [TEXT_ALLOCATOR_PREFIX] = "allocator_prefix",
};

struct snapshot *snapshot_new(void) {
    return must_calloc(1, sizeof(struct snapshot));
}

void snapshot_free(struct snapshot *snapshot) {
    if (!snapshot)
        return;
    VEC_FREE(snapshot->warnings);
    VEC_FREE(snapshot->notes);
    VEC_FREE(snapshot->modules);
    VEC_FREE(snapshot->frames);
    VEC_FREE(snapshot->stacks);
    VEC_FREE(snapshot->lost_groups);
    VEC_FREE(snapshot->holdings);
    VEC_FREE(snapshot->ancestors);
    VEC_FREE(snapshot->holders);
    index_release(&snapshot->holder_index);
    VEC_FREE(snapshot->threads);
    VEC_FREE(snapshot->timeline);
    VEC_FREE(snapshot->unread_counts);
    VEC_FREE(snapshot->groups);
    VEC_FREE(snapshot->whole_heap);
    VEC_FREE(snapshot->unknown_parts);
    names_release(&snapshot->strings);
    index_release(&snapshot->frame_index);
    index_release(&snapshot->module_index);
    arena_release(&snapshot->arena);
    free(snapshot);
}

void snapshot_take_head(struct snapshot *copy, const struct snapshot *from) {
    copy->warnings.count = copy->notes.count = copy->unread_counts.count = 0;
    VEC_EACH (unread_count, from->unread_counts)
        snapshot_add_unread_count(copy, *unread_count);
    copy->groups.count = 0;
    VEC_EACH (group, from->groups) {
        VEC_PUSH(copy->groups, *group);
        copy->groups.items[copy->groups.count - 1].name = snapshot_intern(copy, group->name);
    }
    copy->has_figures = from->has_figures;
    copy->has_facts = from->has_facts;
    copy->has_tree = from->has_tree;
    memcpy(copy->totals, from->totals, sizeof copy->totals);
    memcpy(copy->facts, from->facts, sizeof copy->facts);
    for (int i = 0; i < TEXT_COUNT; i++)
        snapshot_set_text(copy, i, from->texts[i]);
    VEC_EACH (warning, from->warnings)
        VEC_PUSH(copy->warnings,
                 (struct message){warning->kind, snapshot_intern(copy, warning->text)});
    VEC_EACH (note, from->notes)
        VEC_PUSH(copy->notes, (struct message){note->kind, snapshot_intern(copy, note->text)});
}

struct snapshot *snapshot_like(const struct snapshot *from) {
    struct snapshot *copy = snapshot_new();
    snapshot_take_head(copy, from);
    return copy;
}

const char *snapshot_intern(struct snapshot *snapshot, const char *text) {
    return names_intern(&snapshot->strings, &snapshot->arena, text);
}

void snapshot_set_text(struct snapshot *snapshot, enum text_field field, const char *text) {
    snapshot->texts[field] = snapshot_intern(snapshot, text);
    if (field == TEXT_NAME)
        snapshot->kind = text ? snapshot_kind_of(text) : SNAPSHOT_OTHER;
    else if (field == TEXT_ENDING)
        snapshot->ending = ending_of(text);
}

uint32_t snapshot_add_module(struct snapshot *snapshot, struct module module) {
    module.path = snapshot_intern(snapshot, module.path);
    module.build_id = snapshot_intern(snapshot, module.build_id);
    uint64_t hash =
        hash_mix(hash_mix((uintptr_t)module.path, (uintptr_t)module.build_id), module.bias);
    INDEX_EACH (id, &snapshot->module_index, hash)
        if (!memcmp(&snapshot->modules.items[id], &module, sizeof module))
            return id + 1;
    index_add(&snapshot->module_index, hash, (uint32_t)snapshot->modules.count);
    VEC_PUSH(snapshot->modules, module);
    return (uint32_t)snapshot->modules.count;
}

bool snapshot_is_inspection(const struct snapshot *snapshot) {
    return text_same(snapshot->texts[TEXT_TRIGGER], trigger_names[TRIGGER_INSPECT]);
}

bool module_is_shim(const struct module *module) {
    const char *name = text_basename(module->path);
    return text_starts(name, "libmtrace.so") || text_starts(name, "libmtrace-musl.so");
}

bool module_is_of_libc(const struct module *module) {
    const char *path = module->path;
    return glibc_file_is_libc(path) || glibc_file_is_loader(path) ||
           glibc_file_is_libpthread(path) || glibc_file_is_libdl(path) || musl_file_is_libc(path);
}

static bool same_frame(const struct frame *a, const struct frame *b) {
    return a->function == b->function && a->file == b->file && a->address == b->address &&
           a->offset == b->offset && a->line == b->line && a->module == b->module &&
           a->flags == b->flags && a->language == b->language && a->author == b->author &&
           a->symbols == b->symbols && a->shared_with == b->shared_with;
}

uint32_t snapshot_add_frame(struct snapshot *snapshot, struct frame frame) {
    frame.function = snapshot_intern(snapshot, frame.function);
    frame.file = snapshot_intern(snapshot, frame.file);
    frame.symbols = snapshot_intern(snapshot, frame.symbols);
    frame.shared_with = snapshot_intern(snapshot, frame.shared_with);
    bool is_main = !frame.language && text_same(frame.function, "main");
    frame.flags &= FRAME_STORED_FLAGS;
    if (is_main)
        frame.flags |= FRAME_MAIN;
    uint64_t hash = hash_mix(hash_mix((uintptr_t)frame.function, (uintptr_t)frame.file),
                             (uint64_t)frame.line << 32 | frame.module);
    hash = hash_mix(hash_mix(hash, frame.address), frame.offset);
    INDEX_EACH (id, &snapshot->frame_index, hash)
        if (same_frame(&snapshot->frames.items[id], &frame))
            return id;
    index_add(&snapshot->frame_index, hash, (uint32_t)snapshot->frames.count);
    VEC_PUSH(snapshot->frames, frame);
    return (uint32_t)snapshot->frames.count - 1;
}

static const char *name_of_mark(enum frame_flag mark) {
    switch (mark) {
    case FRAME_CUT:
        return "(cut at the depth limit)";
    case FRAME_BROKEN:
        return "(no unwind information)";
    case FRAME_FOLDED:
        return "(folded)";
    default:
        return "(below the threshold)";
    }
}

uint32_t snapshot_add_mark(struct snapshot *snapshot, enum frame_flag mark) {
    struct frame frame = {.function = name_of_mark(mark), .flags = mark};
    if (mark == FRAME_FOLDED)
        frame.flags |= FRAME_CUT;
    return snapshot_add_frame(snapshot, frame);
}

uint32_t snapshot_import_frame(struct snapshot *snapshot, const struct snapshot *from,
                               struct frame frame) {
    if (frame.module)
        frame.module = snapshot_add_module(snapshot, *frame_module(from, &frame));
    return snapshot_add_frame(snapshot, frame);
}

void snapshot_import_path(struct snapshot *snapshot, const struct snapshot *from,
                          const struct stack *stack, uint32_t *known, uint32_t *out) {
    for (uint32_t level = 0; level < stack->depth; level++) {
        uint32_t *number = &known[stack->frames[level]]; /* from 1 */
        if (!*number)
            *number = snapshot_import_frame(snapshot, from, *stack_frame(from, stack, level)) + 1;
        out[level] = *number - 1;
    }
}

struct stack *snapshot_add_stack(struct snapshot *snapshot, const uint32_t *frames, size_t depth) {
    VEC_PUSH(snapshot->stacks,
             (struct stack){.frames = arena_copy(&snapshot->arena, frames, depth * sizeof *frames),
                            .depth = (uint32_t)depth});
    return &snapshot->stacks.items[snapshot->stacks.count - 1];
}

void snapshot_add_message(struct snapshot *snapshot, enum message_kind kind, const char *format,
                          ...) {
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct message_list *list = message_is_warning(kind) ? &snapshot->warnings : &snapshot->notes;
    VEC_EACH (known, *list)
        if (!strcmp(known->text, text))
            return;
    if (list->count < MESSAGE_LIMIT)
        VEC_PUSH(*list, (struct message){kind, snapshot_intern(snapshot, text)});
}

void snapshot_add_unread_count(struct snapshot *snapshot, struct unread_count unread_count) {
    unread_count.name = snapshot_intern(snapshot, unread_count.name);
    VEC_EACH (known, snapshot->unread_counts) {
        if (known->name == unread_count.name) {
            known->amount += unread_count.amount;
            return;
        }
    }
    VEC_PUSH(snapshot->unread_counts, unread_count);
}

void snapshot_sum(struct snapshot *snapshot) {
    memset(snapshot->totals, 0, sizeof snapshot->totals);
    VEC_EACH (stack, snapshot->stacks)
        for (int figure = 0; figure < FIGURE_COUNT; figure++)
            snapshot->totals[figure] += stack->figures[figure];
}

uint32_t stack_depth_to_main(const struct snapshot *snapshot, const struct stack *stack) {
    for (uint32_t depth = stack->depth; depth && stack->depth - depth < STARTUP_FRAME_LIMIT;
         depth--)
        if (stack_frame(snapshot, stack, depth - 1)->flags & FRAME_MAIN)
            return depth;
    return stack->depth;
}

void stack_add_allocator(struct snapshot *snapshot, struct stack *stack, const char *allocator) {
    if (!stack->allocator)
        stack->allocator = snapshot_intern(snapshot, allocator);
    else if (allocator && strcmp(stack->allocator, allocator) != 0)
        stack->allocator = "";
}

void stack_add(struct stack *sum, const struct stack *more) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        sum->figures[figure] += more->figures[figure];
    sum->variance += more->variance;
}

bool snapshots_are_of_one_run(const struct snapshot *before, const struct snapshot *after) {
    return before->facts[FACT_RUN_ID] == after->facts[FACT_RUN_ID] &&
           before->facts[FACT_RUN_ID] != RUN_ID_UNKNOWN;
}
